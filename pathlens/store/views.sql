-- $causes, $limits and $triggers are lists of names, by the numbers that the tracker gives them.

CREATE VIEW flows AS
SELECT * REPLACE (
    -- Format 1 stored neither of these, and tcptrace's totals give no base round trip.
    coalesce(detail, CASE
        WHEN set_id IN (SELECT id FROM capture_sets WHERE kind = 'capture') THEN 'packets'
        WHEN lost_segments IS NOT NULL THEN 'segments'
        WHEN delay_floor_ns IS NOT NULL THEN 'round-trips'
        ELSE 'totals'
    END) AS detail,
    coalesce(base_rtt_ns, least(
        rtt_min_ns, handshake_rtt_ns, if(vantage = 'sender' AND acks_seen, delay_floor_ns, NULL)
    )) AS base_rtt_ns
)
FROM flow_rows WHERE id NOT IN (SELECT flow_id FROM replacements);

CREATE VIEW captures AS
SELECT
    id AS set_id, parse_filename(path) AS name, make_timestamp_ns(first_ns)::TIMESTAMP AS started,
    coalesce(labels, MAP {}) AS labels
FROM capture_sets
JOIN capture_files ON capture_files.set_id = id AND position = 0
LEFT JOIN (
    SELECT set_id AS id, map_from_entries(list((key, value) ORDER BY key)) AS labels
    FROM capture_labels GROUP BY set_id
) USING (id);

CREATE VIEW segments AS
SELECT
    flow_id, time_ns, frame, stream_offset, length_bytes, ip_id, tsval,
    CASE WHEN marks & 2 > 0 THEN 'lost' WHEN marks & 1 > 0 THEN 'delivered' END AS fate,
    marks & 4 > 0 AS resent,
    marks & 8 > 0 AS spurious,
    marks & 16 > 0 AS reordered,
    marks & 32 > 0 AS ce_marked,
    rules.name AS rule,
    rtt_ns,
    forward_delay_ns - delay_floor_ns
        - coalesce(list_filter(routes, lambda it: it.start_ns <= time_ns)[-1].extra_ns, routes[1].extra_ns, 0)
        AS queue_delay_ns,
    in_flight_bytes,
    window_free_bytes,
    $triggers[nullif(trigger_id, 0) + 1] AS trigger
FROM segment_rows
JOIN flows ON flows.id = flow_id
JOIN rules ON rules.id = rule_id;

CREATE VIEW delays AS
SELECT flow_id, time_ns, frame, rtt_ns, queue_delay_ns
FROM segments WHERE rtt_ns IS NOT NULL OR queue_delay_ns IS NOT NULL;

CREATE VIEW losses AS
SELECT
    lost.flow_id, lost.time_ns, frame, lost.stream_offset, length_bytes, resent, rule, episode,
    CASE greatest(congestion, policer, systemic)
        WHEN congestion THEN 'congestion' WHEN policer THEN 'policer' WHEN systemic THEN 'systemic'
    END AS cause,
    congestion AS congestion_probability,
    systemic AS systemic_probability,
    policer AS policer_probability
FROM (FROM segments WHERE fate = 'lost') lost
ASOF LEFT JOIN loss_rows judged ON judged.flow_id = lost.flow_id
    AND (judged.time_ns, judged.stream_offset) <= (lost.time_ns, lost.stream_offset)
ASOF LEFT JOIN episode_rows begun ON begun.flow_id = lost.flow_id AND start_ns <= lost.time_ns;

CREATE VIEW episodes AS
SELECT *, CASE greatest(congestion_share, policer_share, systemic_share)
    WHEN congestion_share THEN 'congestion' WHEN policer_share THEN 'policer'
    WHEN systemic_share THEN 'systemic'
END AS cause
FROM (
    SELECT
        flow_id, episode, min(time_ns) AS start_ns, max(time_ns) AS end_ns,
        min(frame) AS first_frame, max(frame) AS last_frame, count(*) AS lost_segments,
        avg(congestion_probability) AS congestion_share,
        avg(systemic_probability) AS systemic_share,
        avg(policer_probability) AS policer_share
    FROM losses WHERE episode IS NOT NULL GROUP BY flow_id, episode
);

-- Waits that follow each other under one limit are one span.
CREATE VIEW limit_spans AS
SELECT flow_id, min(start_ns) AS start_ns, max(end_ns) AS end_ns, limited_by
FROM (
    SELECT *, count_if(is_new) OVER (PARTITION BY flow_id ORDER BY start_ns) AS span
    FROM (
        SELECT flow_id, start_ns, end_ns, $limits[cause_id + 1] AS limited_by,
            (start_ns, $limits[cause_id + 1]) IS DISTINCT FROM lag((end_ns, $limits[cause_id + 1]))
                OVER (PARTITION BY flow_id ORDER BY start_ns) AS is_new
        FROM wait_rows
        WHERE end_ns > start_ns AND $limits[cause_id + 1] IS NOT NULL
            AND flow_id IN (SELECT id FROM flows)
    )
) GROUP BY flow_id, span, limited_by;

CREATE VIEW retransmissions AS
SELECT
    flow_id, time_ns, frame, stream_offset, length_bytes, fate, spurious,
    CASE WHEN trigger IN ('fast', 'probe') THEN trigger WHEN trigger LIKE '%timeout' THEN 'timeout' END AS kind
FROM segments WHERE resent;

CREATE VIEW reorderings AS
SELECT flow_id, time_ns, frame, stream_offset, length_bytes, rule
FROM segments WHERE reordered;

CREATE VIEW throughput AS
SELECT
    flow_id,
    time_ns // 1000000000 * 1000000000 AS time_ns,
    count(*) AS segments,
    count(*) FILTER (fate = 'lost') AS lost_segments,
    sum(length_bytes)::BIGINT AS sent_bytes,
    coalesce(sum(length_bytes) FILTER (NOT resent), 0)::BIGINT AS data_bytes
FROM segments GROUP BY 1, 2;

-- A joined flow belongs to the set at its sender's end, and takes its place in that set's transfer.
CREATE VIEW transfer_flows AS
SELECT min(id) OVER (PARTITION BY first_flow_id) AS transfer_id, id AS flow_id
FROM streams LEFT JOIN replacements USING (flow_id)
JOIN flows ON id = coalesce(by_flow_id, flow_id) AND flows.set_id = streams.set_id;

CREATE VIEW transfers AS
SELECT
    transfer_id AS id, min(set_id) AS set_id, min(protocol) AS protocol,
    arg_min(src, flow_id) AS src, arg_min(dst, flow_id) AS dst, count(*) AS flows,
    min(start_ns) AS start_ns, max(end_ns) AS end_ns, sum(data_bytes)::BIGINT AS data_bytes,
    sum(data_bytes) * 8e9 / nullif(max(end_ns) - min(start_ns), 0) AS goodput_bps,
    sum(lost_segments) / sum(data_segments) FILTER (lost_segments IS NOT NULL) AS loss_rate,
    weighted_avg(systemic_share, lost_segments) AS systemic_share,
    min(base_rtt_ns) AS base_rtt_ns,
    weighted_avg(queue_delay_ns, data_bytes)::BIGINT AS queue_delay_ns
FROM transfer_flows JOIN flows ON flows.id = flow_id GROUP BY transfer_id;

-- Flows between two hosts are on one path unless their base round trips part them. Those are first
-- cut at each wide gap, so that no cut falls among like ones, and then into bands, so that no
-- chain links unlike ones. Within a capture, 1.5 times and 5 ms apart is another path. Between
-- captures the route has had time to change, and a band ends at 1.2 times and 1 ms.
CREATE VIEW path_flows AS
WITH timed AS (
    SELECT
        id, set_id, src, dst,
        coalesce(base_rtt_ns, min(base_rtt_ns) OVER hosts, 0) AS rtt_ns,
        -- A flow that starts behind another's queue takes that for part of the path.
        rtt_ns - 5e6 - 2 * if(
            max(end_ns) OVER earlier >= start_ns,
            coalesce(arg_max(queue_delay_ns, end_ns) OVER earlier, 0), 0
        ) AS least_ns
    FROM flows
    WINDOW hosts AS (PARTITION BY src, dst, set_id),
        earlier AS (hosts ORDER BY start_ns, id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
), cut AS (
    SELECT *, lag(rtt_ns) OVER (PARTITION BY src, dst, set_id ORDER BY rtt_ns, id) AS below_ns
    FROM timed
), banded AS (
    SELECT
        *,
        max(if(below_ns IS NULL OR rtt_ns > 1.5 * below_ns AND least_ns > below_ns, rtt_ns, 0))
            OVER (PARTITION BY src, dst, set_id ORDER BY rtt_ns, id) AS anchor_ns,
        if(least_ns > anchor_ns, floor(log(1.5, rtt_ns / greatest(anchor_ns, 1))), 0) AS band
    FROM cut
), visits AS (
    SELECT
        src, dst, min(rtt_ns) AS base_ns, list(id) AS ids,
        lag(min(rtt_ns)) OVER (PARTITION BY src, dst ORDER BY min(rtt_ns), min(id)) AS below_ns
    FROM banded GROUP BY src, dst, set_id, anchor_ns, band
), routes AS (
    SELECT
        *,
        max(if(below_ns IS NULL OR base_ns > greatest(1.1 * below_ns, below_ns + 1e6), base_ns, 0))
            OVER (PARTITION BY src, dst ORDER BY base_ns) AS anchor_ns,
        if(base_ns > anchor_ns + 1e6, floor(log(1.2, base_ns / greatest(anchor_ns, 1))), 0) AS band
    FROM visits
)
SELECT min(list_min(ids)) OVER (PARTITION BY src, dst, anchor_ns, band) AS path_id, unnest(ids) AS flow_id
FROM routes;

CREATE VIEW paths AS
SELECT
    path_id AS id, src, dst, count(DISTINCT set_id) AS captures, count(*) AS flows,
    min(start_ns) AS start_ns, max(end_ns) AS end_ns, sum(data_bytes)::BIGINT AS data_bytes,
    sum(lost_segments) / sum(data_segments) FILTER (lost_segments IS NOT NULL) AS loss_rate,
    weighted_avg(systemic_share, lost_segments) AS systemic_share,
    min(base_rtt_ns) AS base_rtt_ns,
    weighted_avg(queue_delay_ns, data_bytes)::BIGINT AS queue_delay_ns
FROM path_flows JOIN flows ON flows.id = flow_id GROUP BY path_id, src, dst;

-- Of one that was captured twice, the copy whose largest flow stands for both.
-- A reset is orderly where it ends a stream of a second or more, and a control connection that
-- spanned the stream takes its leave within moments, as in iperf3.
CREATE VIEW exchanges AS
WITH orderly AS (
    SELECT stream.id
    FROM (FROM connection_rows WHERE outcome = 'reset' AND coalesce(turns, 1) <= 1) stream
    ASOF JOIN (FROM connection_rows WHERE outcome = 'completed' AND coalesce(turns, 2) > 1) control
        ON control.set_id = stream.set_id AND control.server_port = stream.server_port
        AND control.client = stream.client AND control.server = stream.server
        AND control.end_ns >= stream.end_ns - 1000000000
    WHERE (control.start_ns <= stream.start_ns OR NOT stream.handshake_seen)
        AND stream.end_ns - stream.start_ns > greatest(control.end_ns - stream.end_ns, 1e9)
)
SELECT * EXCLUDE (is_rtt_a_bound) REPLACE (
    coalesce(protocol, 'tcp') AS protocol,
    if(id IN (FROM orderly), 'completed', outcome) AS outcome,
    if(id IN (FROM orderly), NULL, failed_by) AS failed_by,
    coalesce(is_attempt, false) AS is_attempt
)
FROM connection_rows WHERE id NOT IN (
    SELECT own.connection_id
    FROM flow_rows own
    JOIN replacements ON flow_id = own.id
    JOIN flow_rows standing ON standing.id = by_flow_id
    JOIN connection_rows other ON other.id = standing.connection_id
    WHERE own.connection_id IS NOT NULL AND (standing.vantage = 'both' OR own.end_ns <= other.end_ns)
    GROUP BY own.connection_id
    HAVING arg_max(standing.connection_id, standing.data_bytes) <> own.connection_id
);

CREATE VIEW connections AS FROM exchanges WHERE protocol <> 'dns';

CREATE VIEW lookups AS
SELECT
    set_id, connection_id, client, client_port, server AS resolver, server_port AS resolver_port,
    name, query_type, queries, start_ns, end_ns, first_frame, last_frame, response_code,
    if(response_code IS NULL, NULL, end_ns - start_ns) AS lookup_ns,
    list_filter(string_split(addresses, ' '), lambda it: it <> '') AS addresses
FROM lookup_rows;

CREATE VIEW connection_events AS
SELECT connection_id, time_ns, frame, event, from_client, mtu_bytes
FROM event_rows WHERE connection_id IN (SELECT id FROM connections);

CREATE VIEW waits AS
SELECT
    connection_id, turn, start_ns, end_ns, $causes[cause_id + 1] AS cause, from_client, data_bytes,
    nullif(first_frame, 0) AS first_frame, nullif(last_frame, 0) AS last_frame, flow_id, is_idle
FROM wait_rows
WHERE if(
    connection_id IS NULL,
    flow_id IN (SELECT id FROM flows WHERE connection_id IS NULL),
    connection_id IN (SELECT id FROM exchanges)
);

-- Turn 0 is the lookup, the handshakes and any greeting. A turn's client time comes before its request.
CREATE VIEW turns AS
SELECT
    connection_id, turn, min(start_ns) AS start_ns, max(end_ns) AS end_ns,
    min(first_frame) AS first_frame, max(last_frame) AS last_frame,
    sum(if(from_client, data_bytes, 0))::BIGINT AS request_bytes,
    sum(if(from_client, 0, data_bytes))::BIGINT AS response_bytes,
    sum(if(is_idle, end_ns - start_ns, 0))::BIGINT AS client_time_ns,
    sum(if(cause = 'server-time', end_ns - start_ns, 0))::BIGINT AS server_time_ns,
    sum(if(is_idle OR cause = 'server-time', 0, end_ns - start_ns))::BIGINT AS transfer_time_ns
FROM waits WHERE connection_id IS NOT NULL GROUP BY connection_id, turn;

-- No new data passed for 0.1 s, and for longer than two round trips explain.
CREATE VIEW stalls AS
SELECT waits.* FROM waits JOIN exchanges ON id = connection_id
WHERE waits.end_ns - waits.start_ns > greatest(100000000, 2 * (client_rtt_ns + server_rtt_ns));
