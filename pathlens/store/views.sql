CREATE VIEW flows AS
SELECT * FROM flow_rows WHERE id NOT IN (SELECT flow_id FROM replacements);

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
    window_free_bytes
FROM segment_rows
JOIN flows ON flows.id = flow_id
JOIN rules ON rules.id = rule_id;

CREATE VIEW delays AS
SELECT flow_id, time_ns, frame, rtt_ns, queue_delay_ns
FROM segments WHERE rtt_ns IS NOT NULL OR queue_delay_ns IS NOT NULL;

CREATE VIEW losses AS
SELECT flow_id, time_ns, frame, stream_offset, length_bytes, resent, rule
FROM segments WHERE fate = 'lost';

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
