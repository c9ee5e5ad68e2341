"""Each connection of a conversation, as what it waited for from moment to moment."""

from collections.abc import Sequence
from dataclasses import dataclass

from pathlens.diagnosis.conversation import Conversation
from pathlens.features import Traffic
from pathlens.store import Columns, queries

#: For the conversation that a report leads with, and for each other: about 1 MB in all.
MOST_WAITS, MOST_WAITS_OF_OTHERS = 10_000, 500
MOST_CONNECTIONS = 2000

_MEMBERS = """
SELECT own.id AS connection_id, first.id AS conversation, own.client_port, own.outcome
FROM (
    FROM exchanges WHERE ({selected}) AND NOT is_attempt
        AND end_ns >= {from_ns} AND start_ns < {until_ns}
) own JOIN (FROM connection_rows WHERE {chosen}) first USING (set_id, client, server, server_port)
QUALIFY row_number() OVER (PARTITION BY conversation ORDER BY own.start_ns, own.id) <= {most}"""

#: Neighbours with one cause and turn are joined. Of too many, the longest are kept.
_WAITS = """
WITH members AS ({members}), marked AS (
    SELECT *, (cause, turn) IS DISTINCT FROM lag((cause, turn)) OVER own AS is_change
    FROM {waits} JOIN members USING (connection_id)
    WHERE end_ns >= {from_ns} AND start_ns < {until_ns}
    WINDOW own AS (PARTITION BY connection_id ORDER BY start_ns, end_ns)
), joined AS (
    SELECT conversation, connection_id, client_port, outcome, cause, turn,
        (greatest(min(start_ns), {from_ns}) - {origin_ns}) / 1e9 AS from_s,
        (least(max(end_ns), {until_ns}) - {origin_ns}) / 1e9 AS until_s,
        coalesce(min(first_frame), 0) AS first_frame, coalesce(max(last_frame), 0) AS last_frame
    FROM (
        SELECT *, count_if(is_change) OVER (
            PARTITION BY connection_id ORDER BY start_ns, end_ns ROWS UNBOUNDED PRECEDING
        ) AS run FROM marked
    ) GROUP BY conversation, connection_id, client_port, outcome, cause, turn, run
)
SELECT *, count(*) OVER (PARTITION BY conversation) AS all_waits,
    turn > 0 AND cause <> 'client-time' AND from_s = min(from_s) FILTER (cause <> 'client-time')
        OVER (PARTITION BY connection_id, turn) AS begins_turn
FROM (
    SELECT *, outcome <> 'completed' AND 1 = row_number() OVER (
        PARTITION BY connection_id ORDER BY until_s DESC, from_s DESC
    ) AS ends_in_failure FROM joined
)
QUALIFY row_number() OVER (
    PARTITION BY conversation
    ORDER BY ends_in_failure DESC, until_s - from_s DESC, from_s, connection_id
) <= if(conversation = {lead}, {most_waits}, {most_waits_of_others})
ORDER BY from_s, connection_id, until_s"""


@dataclass(frozen=True)
class Waterfall:
    """`waits` has the columns of `_WAITS`, in time order."""

    waits: Columns
    waits_left_out: int
    connections_left_out: int
    #: The capture set that its frames are counted in.
    set_id: int


def read_waterfalls(
    traffic: Traffic, conversations: Sequence[Conversation], lead: Conversation
) -> dict[int, Waterfall]:
    """By the conversation's id."""
    selected, parameters = traffic.selection.connection_condition()
    from_ns, until_ns = traffic.selection.bounds_ns(traffic.origin_ns)
    window = {"from_ns": from_ns, "until_ns": until_ns}
    chosen = queries.among("id", [it.id for it in conversations])
    query = _WAITS.format(
        members=_MEMBERS.format(selected=selected, chosen=chosen, most=MOST_CONNECTIONS, **window),
        waits=queries.of_connections("waits", "SELECT connection_id FROM members"),
        origin_ns=traffic.origin_ns,
        lead=lead.id,
        most_waits=MOST_WAITS,
        most_waits_of_others=MOST_WAITS_OF_OTHERS,
        **window,
    )
    rows = traffic.store.columns(query, parameters)
    owners = f"SELECT id, set_id FROM connection_rows WHERE {chosen}"
    set_ids = dict(traffic.store.execute(owners))

    def of(conversation: Conversation) -> Waterfall:
        own = rows["conversation"] == conversation.id
        waits = {name: column[own] for name, column in rows.items()}
        left_out = int(waits["all_waits"].max(initial=0) - own.sum())
        unread = max(conversation.connections - MOST_CONNECTIONS, 0)
        return Waterfall(waits, left_out, unread, set_ids[conversation.id])

    return {it.id: of(it) for it in conversations}
