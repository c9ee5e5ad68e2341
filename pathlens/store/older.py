"""The rows of formats 1 and 2, as today's tables have them. No other module knows those formats."""

from collections.abc import Callable, Collection

from pathlens import _core

#: Format 2 kept a wait's cause, and a flow's limit, apart from the wait.
RETIRED_TABLES = ("limit_rows", "span_rows")
#: The first tracker that recorded connections, and stored what it inferred.
INFERENCES_SINCE_TRACKER = 2

_CAUSE_IDS = {name.replace("-", "_"): number for number, name in enumerate(_core.CAUSES)}
#: A limit's span becomes a wait of its flow alone, so that both views stay as they were.
_WAITS = """
SELECT
    wait.* REPLACE (CASE
        WHEN wait.cause_id = {transfer} THEN coalesce(held.cause_id, {unexplained})
        WHEN wait.cause_id = {timeouts} AND held.cause_id = {policer} THEN held.cause_id
        ELSE wait.cause_id
    END::UTINYINT AS cause_id),
    wait.cause_id = {client_time} AS is_idle
FROM {wait_rows} wait
ASOF LEFT JOIN {limit_rows} held
    ON held.connection_id = wait.connection_id AND held.from_client = wait.from_client
    AND held.start_ns <= wait.start_ns + (wait.end_ns - wait.start_ns) // 2
UNION ALL BY NAME
SELECT
    set_id, flow_id, 0::UINTEGER AS turn, span.start_ns, span.end_ns,
    [{application}, {receive_window}, {congestion}, {systemic_loss}, {policer}, {slow_start}]
        [limit_number + 1]::UTINYINT AS cause_id,
    false AS is_idle, false AS from_client, 0::UINTEGER AS data_bytes
FROM {span_rows} span JOIN {flow_rows} ON id = flow_id"""
#: A client that reset what came after its FIN had only lost interest.
_CONNECTIONS = """
SELECT * REPLACE (
    if(outcome = 'reset' AND client_fin_ns IS NOT NULL, 'completed', outcome) AS outcome
)
FROM {connection_rows}"""


def conversions(tables: Collection[str], source: Callable[[str], str]) -> dict[str, str]:
    """A query for each table whose rows change. `source` names where a table's old rows are."""
    if not set(RETIRED_TABLES) <= set(tables):
        return {}
    names = {table: source(table) for table in tables} | _CAUSE_IDS
    return {"wait_rows": _WAITS.format(**names), "connection_rows": _CONNECTIONS.format(**names)}
