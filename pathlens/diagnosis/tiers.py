"""Which servers spent their time waiting for another conversation of the capture.

A request of the next tier lies within the hold of the one that caused it. Nothing in the headers
ties the two, so the longest holds are each matched with the connection that fills them best.
"""

from collections.abc import Iterator

from pathlens.diagnosis.conversation import Tier
from pathlens.store import Store

#: A shorter hold is nobody's problem, and other work would fill it by chance.
LEAST_HOLD_NS = 20_000_000
#: These bound the join, whose cost is their product.
MOST_HOLDS, MOST_INNER_WAITS = 500, 100_000
#: A host with a shorter round trip is at the capture point.
NEARBY_NS = 500_000
#: A proxy that gives up may answer its client this long before it closes behind it.
CLOSING_NS = 10_000_000
#: The least part of a hold that is spent on another connection, if it was waiting for that.
LEAST_SHARE = 0.5

#: The share of each `conversation`'s server time that went to the `callee` that took most.
CALLS = f"""
WITH own AS NOT MATERIALIZED (
    SELECT conversation, connection_id, turn, cause, waits.start_ns, waits.end_ns, set_id, client,
        server, client_rtt_ns, server_rtt_ns, waits.end_ns - waits.start_ns AS length_ns
    FROM {{waits}} waits JOIN connection_rows ON id = connection_id WHERE NOT is_idle
), holds AS (
    -- Session tickets or headers may divide the hold of one request.
    SELECT conversation, connection_id, set_id, client, server, server_rtt_ns,
        min(start_ns) AS start_ns, max(end_ns) AS end_ns, sum(length_ns)::BIGINT AS length_ns
    FROM own WHERE cause = 'server-time'
    GROUP BY conversation, connection_id, set_id, client, server, server_rtt_ns, turn
    HAVING sum(length_ns) >= {LEAST_HOLD_NS}
    ORDER BY sum(length_ns) DESC, min(start_ns), connection_id LIMIT {MOST_HOLDS}
), inner_waits AS (
    FROM own WHERE client IN (SELECT server FROM holds) OR client_rtt_ns < {NEARBY_NS}
    ORDER BY length_ns DESC, start_ns, connection_id LIMIT {MOST_INNER_WAITS}
), matches AS (
    SELECT hold.conversation, it.conversation AS callee,
        sum(least(it.end_ns, hold.end_ns) - it.start_ns) AS passed_ns
    FROM holds hold JOIN inner_waits it
        ON it.start_ns >= hold.start_ns AND it.start_ns < hold.end_ns
    WHERE it.end_ns <= hold.end_ns + {CLOSING_NS} AND it.conversation <> hold.conversation
        AND it.set_id = hold.set_id AND (
            it.client = hold.server
            OR it.client <> hold.client
                AND greatest(it.client_rtt_ns, hold.server_rtt_ns) < {NEARBY_NS}
        )
    GROUP BY hold.conversation, hold.connection_id, hold.start_ns, hold.length_ns,
        it.conversation, it.connection_id
    HAVING passed_ns >= {LEAST_SHARE} * hold.length_ns
    QUALIFY row_number() OVER (
        PARTITION BY hold.connection_id, hold.start_ns ORDER BY passed_ns DESC, it.connection_id
    ) = 1
)
SELECT conversation, callee, least(sum(passed_ns) / min(held_ns), 1) AS share
FROM matches
JOIN (SELECT conversation, sum(length_ns) AS held_ns FROM holds GROUP BY ALL) USING (conversation)
GROUP BY conversation, callee HAVING share >= {LEAST_SHARE}
QUALIFY row_number() OVER (PARTITION BY conversation ORDER BY share DESC, callee) = 1"""


def chains(store: Store, calls: str, conversations: str) -> dict[int, list[Tier]]:
    """By conversation, the tiers that it is one of, outermost first. The arguments name tables."""
    rows = store.rows(
        f"""SELECT conversation AS id, server, server_name, server_port, lost_ns / 1e9 AS lost_s,
            callee
        FROM {conversations} LEFT JOIN {calls} USING (conversation)
        WHERE callee IS NOT NULL OR conversation IN (SELECT callee FROM {calls})
        ORDER BY busy_ns, conversation"""
    )
    callees = {row["id"]: row.pop("callee") for row in rows}
    callers = {callee: caller for caller, callee in callees.items()}
    tiers = {row["id"]: Tier(**row) for row in rows}

    def follow(links: dict[int, int | None], start: int) -> Iterator[int]:
        seen, current = {start}, links.get(start)
        while current is not None and current not in seen:
            yield current
            seen.add(current)
            current = links.get(current)

    def chain(own: int) -> list[Tier]:
        ids = [*reversed([*follow(callers, own)]), own, *follow(callees, own)]
        return [tiers[id] for id in dict.fromkeys(ids)]

    return {id: chain(id) for id in tiers}
