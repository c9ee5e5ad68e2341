"""Turns round the connections whose ends the tracker took the wrong way, by a user's word."""

from collections.abc import Sequence

from pathlens import _core
from pathlens.store import Store, queries, schema

_SERVER_TIME, _CLIENT_TIME = map(_core.CAUSES.index, ("server-time", "client-time"))
_ENDS_COLUMNS = ("", "_port", "_rtt_ns", "_offers_scaling", "_fin_ns")


def set_servers(store: Store, servers: Sequence[tuple[str, int | None]]) -> None:
    """Each is a host or "", and a port or None. A handshake outranks them, and the file stays."""

    def ids(end: str, other: str) -> str:
        def is_named(end: str) -> str:
            return " OR ".join(
                f"{schema.literal(host)} IN ('', {end}) AND {end}_port = {port or f'{end}_port'}"
                for host, port in servers
            )

        query = f"""SELECT id FROM connection_rows
            WHERE NOT handshake_seen AND ({is_named(end)}) AND NOT ({is_named(other)})"""
        return queries.among("{0}", store.columns(query)["id"].tolist())

    wrong, right = ids("client", "server"), ids("server", "client")

    def turn(table: str, key: str, changes: dict[str, str], always: str = "") -> None:
        turned = (f"if({wrong.format(key)}, {new}, {it}) AS {it}" for it, new in changes.items())
        store.shadow(table, f"SELECT * REPLACE ({always}{', '.join(turned)}) FROM {table}")

    ends = {f"client{it}": f"server{it}" for it in _ENDS_COLUMNS}
    turn(
        "connection_rows",
        "id",
        {
            **ends,
            **{server: client for client, server in ends.items()},
            # What seemed a request without an answer was the last answer.
            "outcome": "replace(outcome, 'no-response', 'completed')",
            "failed_by": """CASE WHEN outcome = 'no-response' THEN NULL
                WHEN failed_by = 'client' THEN 'server' WHEN failed_by = 'server' THEN 'client'
                ELSE failed_by END""",
        },
        f"if({wrong.format('id')} OR {right.format('id')}, 1, role_probability)"
        " AS role_probability, ",
    )
    hold = f"cause_id IN ({_SERVER_TIME}, {_CLIENT_TIME})"
    # A pause that no data ended is nobody's answer.
    is_answer = f"cause_id = {_CLIENT_TIME} AND data_bytes > 0"
    turned = f"if({is_answer}, {_SERVER_TIME}, {_CLIENT_TIME})::UTINYINT"
    other = {"from_client": "NOT from_client"}
    holds = {
        "cause_id": f"if({hold}, {turned}, cause_id)",
        "is_idle": f"if({hold}, NOT ({is_answer}), is_idle)",
        "turn": "turn + (NOT from_client)::UINTEGER",
    }
    turn("wait_rows", "connection_id", other | holds)
    turn("event_rows", "connection_id", other)
    turn("flow_rows", "connection_id", other)
