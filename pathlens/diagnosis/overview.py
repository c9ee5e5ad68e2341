"""All the conversations of a capture together, and which of them stand out."""

from dataclasses import dataclass

from pathlens.diagnosis.critical_path import CriticalPath
from pathlens.diagnosis.terms import Cause, Outcome
from pathlens.store import Store

MOST_SERVERS = 10


@dataclass(frozen=True)
class Server:
    """One host and port, over all its clients."""

    server: str
    server_name: str | None
    server_port: int
    conversations: int
    connections: int
    failed_connections: int
    data_bytes: int
    lost_s: float
    #: What most of that time was lost to.
    cause: Cause | None


@dataclass(frozen=True)
class Overview:
    conversations: int
    connections: int
    servers: int
    data_bytes: int
    #: The connections that failed, by their outcome.
    failed: dict[Outcome, int]
    #: Summed over the conversations, so it may exceed the capture's length.
    lost_s: float
    lost_seconds: dict[Cause, float]
    servers_by_time_lost: list[Server]
    servers_by_bytes: list[Server]
    servers_by_failures: list[Server]


def overview(store: Store, path: CriticalPath) -> Overview:
    (totals,) = store.rows(
        f"""SELECT count(*) AS conversations, count(DISTINCT (server, server_port)) AS servers,
            coalesce(sum(connections), 0) AS connections,
            coalesce(sum(data_bytes), 0) AS data_bytes,
            coalesce(sum(lost_ns), 0) / 1e9 AS lost_s
        FROM {path.conversations}"""
    )
    failed = f"""SELECT failure, count(*) FROM {path.members}
        WHERE failure IS NOT NULL GROUP BY 1 ORDER BY 2 DESC, 1"""
    lost = f"""SELECT cause, sum(lost_ns) / 1e9 AS lost_s FROM {path.shares}
        GROUP BY 1 HAVING lost_s > 0 ORDER BY 2 DESC, 1"""
    return Overview(
        **totals,
        failed=dict(store.execute(failed)),
        lost_seconds=dict(store.execute(lost)),
        servers_by_time_lost=_servers(store, path, "lost_s"),
        servers_by_bytes=_servers(store, path, "data_bytes"),
        servers_by_failures=_servers(store, path, "failed_connections"),
    )


def leading(store: Store, path: CriticalPath, count: int) -> list[int]:
    """So many conversations, taken in turn from four rankings. Most time lost comes first.

    The one that lost most to each cause comes after the first of each ranking.
    """
    rankings = ("lost_ns", "busy_ns", "data_bytes", "failed_connections")
    places = " UNION ALL ".join(
        f"""SELECT conversation, lost_ns,
            row_number() OVER (ORDER BY {by} DESC, conversation) AS place
        FROM (FROM {path.conversations} ORDER BY {by} DESC, conversation LIMIT $count)"""
        for by in rankings
    )
    places += f""" UNION ALL SELECT conversation, lost_ns, 1.5 FROM {path.conversations}
        WHERE conversation IN (
            SELECT first(conversation ORDER BY lost_ns DESC, conversation) FROM {path.shares}
            WHERE lost_ns > 0 GROUP BY cause
        )"""
    query = f"""SELECT conversation FROM (
        SELECT conversation, lost_ns FROM ({places}) GROUP BY ALL
        ORDER BY min(place), lost_ns DESC, conversation LIMIT $count
    ) ORDER BY lost_ns DESC, conversation"""
    held = store.value(f"SELECT count(*) FROM {path.conversations}")
    return [id for (id,) in store.execute(query, {"count": min(count, held)})]


def _servers(store: Store, path: CriticalPath, by: str) -> list[Server]:
    rows = store.rows(
        f"""WITH ranked AS (
            FROM (
                SELECT server, server_port, count(*) AS conversations,
                    arg_min(server_name, conversation) AS server_name,
                    sum(connections) AS connections, sum(failed_connections) AS failed_connections,
                    sum(data_bytes) AS data_bytes, sum(lost_ns) / 1e9 AS lost_s
                FROM {path.conversations} GROUP BY ALL
            ) WHERE {by} > 0 ORDER BY {by} DESC, server, server_port LIMIT {MOST_SERVERS}
        ), causes AS (
            SELECT server, server_port, cause, sum(own.lost_ns) AS spent_ns
            FROM {path.conversations} SEMI JOIN ranked USING (server, server_port)
            JOIN {path.shares} own USING (conversation) WHERE own.lost_ns > 0 GROUP BY ALL
        )
        FROM ranked LEFT JOIN (
            SELECT server, server_port, first(cause ORDER BY spent_ns DESC, cause) AS cause
            FROM causes GROUP BY ALL
        ) USING (server, server_port) ORDER BY {by} DESC, server, server_port"""
    )
    return [Server(**row) for row in rows]
