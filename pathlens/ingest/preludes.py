"""Joins to each connection what led to it: a lookup, and any attempts that failed first.

Their time becomes waits at the head of the connection's own. A call for a name that led nowhere
becomes an exchange with its resolver. `docs/methods/time.md` gives the reasons.
"""

from pathlens import _core
from pathlens.store import Store

#: A program connects within this of the response that it was waiting for: curl polls so seldom.
REACTION_NS = 250_000_000
#: Where the capture cut the response's addresses, only a connection this prompt is surely its own.
PROMPT_NS = 50_000_000
#: A resolver gives up on a query after 5 s (resolv.conf(5)), and goes on with what it has.
RESOLVER_TIMEOUT_NS = 5_000_000_000
#: A first retry comes after a second (RFC 6298), and each later one after twice as long.
FIRST_RETRY_NS = 1_000_000_000
#: Racing attempts start this far apart at most (RFC 8305, and 300 ms in Chromium).
RACE_NS = 300_000_000

_IS_FOR_ADDRESS = "coalesce(query_type IN (1, 28), true)"
_NEW_LOOKUPS = "lookup_rows WHERE set_id BETWEEN {first} AND {last} AND connection_id IS NULL"
_OWN = "(FROM connection_rows WHERE set_id BETWEEN {first} AND {last})"
#: Happy Eyeballs drops the loser of a race before it could be called unanswered.
_NEVER_OPENED = """is_attempt IS NULL AND (outcome IN ('refused', 'unanswered')
    OR handshake_seen AND turns = 0 AND server_rtt_ns IS NULL AND server_offers_scaling IS NULL)"""
#: An attempt can have led only to a connection to the same port. In a flood or a scan, none did.
_MAY_HAVE_FALLEN_BACK = f"""SELECT 1 FROM {_OWN} GROUP BY set_id, server_port
    HAVING count_if({_NEVER_OPENED}) BETWEEN 1 AND count(*) - 1"""

_CALLS = f"""
SELECT set_id, call_frame, min(client) AS client, min(client_port) AS client_port,
    arg_max(server, last_frame) AS server, arg_max(server_port, last_frame) AS server_port,
    min(start_ns) AS start_ns, max(end_ns) AS end_ns, max(last_frame) AS last_frame,
    bool_or(response_code IS NULL AND {_IS_FOR_ADDRESS}) AS is_pending,
    max(end_ns + if(response_code IS NULL AND {_IS_FOR_ADDRESS}, {RESOLVER_TIMEOUT_NS}, 0))
        + {REACTION_NS} AS until_ns,
    CASE
        WHEN bool_or(response_code = 0 OR response_code = 3 AND NOT {_IS_FOR_ADDRESS})
            THEN 'completed'
        WHEN count(response_code) > 0 THEN 'refused'
        WHEN max(queries) > 1 OR min(last_ns - start_ns) > {FIRST_RETRY_NS} THEN 'unanswered'
        ELSE 'completed'
    END AS outcome
FROM (FROM {_NEW_LOOKUPS}) JOIN (SELECT id AS set_id, last_ns FROM capture_sets) USING (set_id)
GROUP BY set_id, call_frame"""

#: Each connection's lookup: its own client's latest for that address, or else anyone's. A host
#: asks from another address than it connects from, if that is IPv6 or its resolver is local.
_NAMED = f"""
WITH answers AS (
    SELECT set_id, call_frame, client, name, end_ns, is_cut,
        unnest(string_split(addresses, ' ')) AS address
    FROM {_NEW_LOOKUPS} AND (addresses <> '' OR is_cut)
), own AS (SELECT id, set_id, client, server, server_name, start_ns FROM {_OWN}),
useful AS (FROM answers WHERE address IN (SELECT server FROM own)),
found AS (
    SELECT own.*, call_frame, name, true AS is_own, 1 AS rank FROM own ASOF JOIN useful it
        ON it.set_id = own.set_id AND address = server AND it.client = own.client
        AND end_ns <= start_ns
    UNION ALL
    SELECT own.*, call_frame, name, it.client LIKE '127.%' OR it.client = '::1'
        OR contains(it.client, ':') <> contains(own.client, ':'), 2
    FROM own ASOF JOIN useful it
        ON it.set_id = own.set_id AND address = server AND end_ns <= start_ns
    UNION ALL
    SELECT own.*, call_frame, name, true, 3 FROM own ASOF JOIN (FROM answers WHERE is_cut) it
        ON it.set_id = own.set_id AND it.client = own.client AND end_ns <= start_ns
    WHERE start_ns - end_ns < {PROMPT_NS} AND server NOT IN (SELECT address FROM useful)
)
SELECT id, set_id, found.start_ns, call_frame, name,
    is_own AND found.start_ns <= until_ns AND coalesce(server_name = name, true) AS was_awaited
FROM found JOIN calls USING (set_id, call_frame)
QUALIFY row_number() OVER (PARTITION BY id ORDER BY was_awaited DESC, rank) = 1"""

#: The next connection that opened: to the same name, over TCP between the same hosts, or over the
#: other IP version where the capture has one such client.
_ATTEMPTS = f"""
WITH own AS (
    SELECT *, contains(server, ':') AS is_v6, coalesce(protocol = 'quic', false) AS is_quic,
        coalesce({_NEVER_OPENED}, false) AS has_failed
    FROM {_OWN} WHERE is_attempt IS NULL AND protocol IS DISTINCT FROM 'dns'
), failed AS (SELECT *, start_ns - {RACE_NS} AS race_ns FROM own WHERE has_failed),
opened AS (
    SELECT *, min(client) OVER port = max(client) OVER port AS is_sole_client FROM own
    WHERE NOT has_failed AND (set_id, server_port) IN (SELECT (set_id, server_port) FROM failed)
    WINDOW port AS (PARTITION BY set_id, server_port, is_v6)
), found AS (
    SELECT failed, next FROM failed ASOF JOIN opened next
        ON next.set_id = failed.set_id AND next.server_port = failed.server_port
        AND next.server_name = failed.server_name AND next.start_ns >= race_ns
    WHERE next.client = failed.client OR next.is_v6 <> failed.is_v6
    UNION ALL
    SELECT failed, next FROM failed ASOF JOIN (FROM opened WHERE NOT is_quic) next
        ON next.set_id = failed.set_id AND next.server_port = failed.server_port
        AND next.client = failed.client AND next.server = failed.server AND next.start_ns >= race_ns
    UNION ALL
    SELECT failed, next FROM failed ASOF JOIN (FROM opened WHERE is_sole_client) next
        ON next.set_id = failed.set_id AND next.server_port = failed.server_port
        AND next.is_v6 = (NOT failed.is_v6) AND next.start_ns >= race_ns
    WHERE coalesce(next.server_name = failed.server_name, true)
)
SELECT failed.id, next.id AS next_id, failed.start_ns, failed.first_frame, CASE
    WHEN failed.is_quic AND NOT next.is_quic THEN 'quic'
    WHEN failed.is_v6 = next.is_v6 THEN 'address' WHEN failed.is_v6 THEN 'ipv6' ELSE 'ipv4'
END AS kind
FROM found
WHERE (next.server, next.is_quic) <> (failed.server, failed.is_quic) AND next.start_ns <= CASE
    WHEN failed.outcome = 'refused' THEN failed.end_ns + {REACTION_NS}
    ELSE 2 * failed.end_ns - failed.start_ns + {FIRST_RETRY_NS + REACTION_NS}
END
QUALIFY row_number() OVER (PARTITION BY failed.id ORDER BY next.start_ns, next.id) = 1"""

#: Of each call, the first connection that waited for it, or the one that this fell back to.
_LED = """
FROM (
    SELECT set_id, call_frame, arg_min(coalesce(next_id, id), (named.start_ns, id)) AS id
    FROM named LEFT JOIN attempts USING (id) WHERE was_awaited GROUP BY ALL
) QUALIFY row_number() OVER (PARTITION BY id ORDER BY call_frame) = 1"""

_ORPHANS = f"""
SELECT (SELECT coalesce(max(id), 0) FROM connection_rows)
        + row_number() OVER (ORDER BY set_id, call_frame) AS id,
    calls.* REPLACE (if(
        outcome = 'unanswered', greatest(end_ns, least(until_ns - {REACTION_NS}, last_ns)), end_ns
    ) AS end_ns)
FROM calls ANTI JOIN led USING (set_id, call_frame)
JOIN (SELECT id AS set_id, last_ns FROM capture_sets) USING (set_id)"""

_NO_ROWS = "SELECT 0 AS id, 0 AS next_id, 0::BIGINT AS start_ns, 0 AS first_frame WHERE false"
_NEW_WAITS = """INSERT INTO wait_rows BY NAME
SELECT * EXCLUDE (cause), list_position({causes}, cause) - 1 AS cause_id, 0 AS turn,
    0 AS data_bytes, cause = 'client-time' AS is_idle, cause = 'client-time' AS from_client
FROM ({waits}) WHERE end_ns > start_ns"""

_FALLBACK_WAITS = """
SELECT set_id, next.id AS connection_id, 'fallback' AS cause, min(attempts.start_ns) AS start_ns,
    next.start_ns AS end_ns, min(attempts.first_frame) AS first_frame,
    next.first_frame AS last_frame
FROM attempts JOIN connection_rows next ON next.id = next_id GROUP BY ALL"""

_LOOKUP_WAITS = """
WITH begun AS (
    SELECT set_id, id AS connection_id, call_frame, calls.start_ns AS asked_ns,
        calls.last_frame AS ready_frame,
        least(own.start_ns, tried_ns) AS begun_ns,
        if(is_pending, begun_ns, least(calls.end_ns, begun_ns)) AS ready_ns
    FROM led JOIN calls USING (set_id, call_frame) JOIN connection_rows own USING (set_id, id)
    LEFT JOIN (SELECT next_id AS id, min(start_ns) AS tried_ns FROM attempts GROUP BY 1) USING (id)
)
SELECT set_id, connection_id, 'dns' AS cause, asked_ns AS start_ns, ready_ns AS end_ns,
    call_frame AS first_frame, ready_frame AS last_frame FROM begun
UNION ALL SELECT set_id, connection_id, 'client-time', ready_ns, begun_ns, 0, 0 FROM begun
UNION ALL SELECT set_id, id, 'dns', start_ns, end_ns, call_frame, last_frame FROM orphans"""

_MARK_ATTEMPTS = f"""
UPDATE connection_rows SET fell_back_from = kind
FROM (SELECT next_id, arg_min(kind, start_ns) AS kind FROM attempts GROUP BY ALL)
WHERE id = next_id;
UPDATE connection_rows SET is_attempt = id IN (SELECT id FROM attempts)
WHERE set_id BETWEEN {{first}} AND {{last}} AND {_NEVER_OPENED}"""

_MARK_LOOKUPS = """
UPDATE lookup_rows SET connection_id = id
FROM (FROM led UNION ALL SELECT set_id, call_frame, id FROM orphans) own
WHERE own.set_id = lookup_rows.set_id AND own.call_frame = lookup_rows.call_frame;
INSERT INTO connection_rows BY NAME
SELECT id, set_id, client, client_port, server, server_port, start_ns, end_ns, last_frame, outcome,
    call_frame AS first_frame, 'dns' AS protocol,
    CASE outcome WHEN 'refused' THEN 'server' WHEN 'unanswered' THEN 'network' END AS failed_by
FROM orphans ORDER BY id"""


def join_preludes(store: Store, first_set_id: int, last_set_id: int) -> None:
    """Inside the caller's transaction. Sets that were joined in another store stay as they are."""
    sets, tables = {"first": first_set_id, "last": last_set_id}, []

    def run(statements: str) -> None:
        store.execute(statements.format_map(sets))

    def make(table: str, query: str) -> None:
        run(f"CREATE TEMP TABLE {table} AS {query}")
        tables.append(table)

    def add_waits(waits: str) -> None:
        run(_NEW_WAITS.format(causes=_core.CAUSES, waits=waits))

    probe = f"SELECT [EXISTS (FROM {_NEW_LOOKUPS}), EXISTS ({_MAY_HAVE_FALLEN_BACK})]"
    has_lookups, has_failures = store.value(probe.format_map(sets))
    if has_lookups or has_failures:
        store.make_room_for_joins()
    if has_lookups:
        make("calls", _CALLS)
        make("named", _NAMED)
        run("""UPDATE connection_rows SET server_name = name FROM named
            WHERE named.id = connection_rows.id AND server_name IS NULL""")
    if has_lookups or has_failures:
        make("attempts", _ATTEMPTS if has_failures else _NO_ROWS)
    if has_failures:
        add_waits(_FALLBACK_WAITS)
        run(_MARK_ATTEMPTS)
    if has_lookups:
        make("led", _LED)
        make("orphans", _ORPHANS)
        add_waits(_LOOKUP_WAITS)
        run(_MARK_LOOKUPS)
    for table in tables:
        run(f"DROP TABLE {table}")
