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
    forward_delay_ns - delay_floor_ns AS queue_delay_ns,
    in_flight_bytes,
    window_free_bytes,
    [
        'backlog', 'ack', 'write', 'turn', 'nagle', 'window-update', 'fast', 'probe', 'timeout',
        'after-timeout', 'buffer-freed'
    ][trigger_id] AS trigger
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

CREATE VIEW limit_spans AS
SELECT flow_id, start_ns, end_ns, [
    'application', 'receive-window', 'congestion', 'systemic-loss', 'policer', 'slow-start'
][limit_number + 1] AS limited_by
FROM span_rows WHERE flow_id IN (SELECT id FROM flows);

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

-- Of one that was captured twice, the copy whose largest flow stands for both.
CREATE VIEW connections AS
SELECT * FROM connection_rows WHERE id NOT IN (
    SELECT own.connection_id
    FROM flow_rows own
    JOIN replacements ON flow_id = own.id
    JOIN flow_rows standing ON standing.id = by_flow_id
    WHERE own.connection_id IS NOT NULL
    GROUP BY own.connection_id
    HAVING arg_max(standing.connection_id, standing.data_bytes) <> own.connection_id
);

CREATE VIEW connection_events AS
SELECT connection_id, time_ns, frame, event, from_client, mtu_bytes
FROM event_rows WHERE connection_id IN (SELECT id FROM connections);

-- A transfer takes the cause that held its flow back. So does a timeout that a policer caused.
CREATE VIEW waits AS
WITH causes AS (
    SELECT [
        'server-time', 'client-time', 'round-trips', 'nagle', 'application', 'send-buffer',
        'receive-window', 'slow-reader', 'slow-start', 'congestion', 'systemic-loss', 'policer',
        'timeouts', 'mtu-black-hole', 'handshake', 'unexplained'
    ] AS names
)
SELECT
    wait.connection_id, turn, wait.start_ns, wait.end_ns,
    CASE
        WHEN wait.cause_id = 0 THEN coalesce(names[held.cause_id], 'unexplained')
        WHEN names[wait.cause_id] = 'timeouts' AND names[held.cause_id] = 'policer' THEN 'policer'
        ELSE names[wait.cause_id]
    END AS cause,
    wait.from_client, data_bytes, first_frame, last_frame
FROM wait_rows wait
ASOF LEFT JOIN limit_rows held
    ON held.connection_id = wait.connection_id AND held.from_client = wait.from_client
    AND held.start_ns <= wait.start_ns + (wait.end_ns - wait.start_ns) // 2
CROSS JOIN causes
WHERE wait.connection_id IN (SELECT id FROM connections);

-- Turn 0 is the handshake and any greeting. A turn's client time comes before its request.
CREATE VIEW turns AS
SELECT
    connection_id, turn, min(start_ns) AS start_ns, max(end_ns) AS end_ns,
    min(first_frame) AS first_frame, max(last_frame) AS last_frame,
    sum(if(from_client, data_bytes, 0))::BIGINT AS request_bytes,
    sum(if(from_client, 0, data_bytes))::BIGINT AS response_bytes,
    sum(if(cause = 'client-time', end_ns - start_ns, 0))::BIGINT AS client_time_ns,
    sum(if(cause = 'server-time', end_ns - start_ns, 0))::BIGINT AS server_time_ns,
    sum(if(cause IN ('client-time', 'server-time'), 0, end_ns - start_ns))::BIGINT AS transfer_time_ns
FROM waits GROUP BY connection_id, turn;

-- No new data passed for 0.1 s, and for longer than two round trips explain.
CREATE VIEW stalls AS
SELECT waits.* FROM waits JOIN connections ON id = connection_id
WHERE waits.end_ns - waits.start_ns > greatest(100000000, 2 * (client_rtt_ns + server_rtt_ns));
