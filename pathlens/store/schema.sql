-- Store format 1. docs/store.md describes what users may rely on.
-- There are no keys or indexes: they would double the cost of ingest and the size of the file.

CREATE TABLE pathlens (format_version INTEGER NOT NULL);

CREATE TABLE rules (id UTINYINT NOT NULL, name VARCHAR NOT NULL, meaning VARCHAR NOT NULL);

CREATE TABLE capture_sets (
    id INTEGER NOT NULL,
    kind VARCHAR NOT NULL,
    tracker_version INTEGER NOT NULL,
    filter VARCHAR,
    -- Of the packets: the same however they were filed.
    digest VARCHAR NOT NULL,
    first_ns BIGINT,
    last_ns BIGINT,
    frames BIGINT,
    filtered_frames BIGINT,
    tcp_packets BIGINT,
    tcp_connections BIGINT,
    tcp_payload_bytes BIGINT,
    udp_packets BIGINT,
    duplicate_packets BIGINT,
    misordered_packets BIGINT,
    offloaded_frames BIGINT,
    cut_option_packets BIGINT,
    missed_segments BIGINT,
    hurried_segments BIGINT,
    evicted_connections BIGINT
);

CREATE TABLE capture_files (
    set_id INTEGER NOT NULL,
    position INTEGER NOT NULL,
    path VARCHAR NOT NULL,
    -- Of the file's size and its first and last bytes: known without reading it through.
    fingerprint VARCHAR,
    frames BIGINT,
    dropped_packets BIGINT,
    damage VARCHAR
);

CREATE TABLE skipped_packets (
    set_id INTEGER NOT NULL,
    reason VARCHAR NOT NULL,
    packets BIGINT NOT NULL
);

CREATE TABLE flow_rows (
    id UINTEGER NOT NULL,
    set_id INTEGER NOT NULL,
    protocol VARCHAR NOT NULL,
    src VARCHAR NOT NULL,
    src_port USMALLINT NOT NULL,
    dst VARCHAR NOT NULL,
    dst_port USMALLINT NOT NULL,
    vantage VARCHAR,
    first_seq UINTEGER,
    mptcp_token UINTEGER,
    dscp UTINYINT,
    mss_bytes USMALLINT,
    sack BOOLEAN,
    handshake_seen BOOLEAN,
    acks_seen BOOLEAN,
    handshake_rtt_ns BIGINT,
    max_window_bytes UINTEGER,
    delay_source VARCHAR,
    delay_resolution_ns BIGINT,
    clock_offset_ns BIGINT,
    clock_skew_ppm DOUBLE,
    start_ns BIGINT,
    end_ns BIGINT,
    data_bytes BIGINT,
    data_segments BIGINT,
    lost_segments BIGINT,
    loss_episodes BIGINT,
    retransmitted_segments BIGINT,
    spurious_retransmissions BIGINT,
    reordered_segments BIGINT,
    ce_marked_segments BIGINT,
    rtt_min_ns BIGINT,
    rtt_mean_ns BIGINT,
    delay_floor_ns BIGINT,
    queue_delay_ns BIGINT,
    -- What held the flow back for longest, and the share of its time under each limit.
    limited_by VARCHAR,
    application_time_share DOUBLE,
    receive_window_time_share DOUBLE,
    congestion_time_share DOUBLE,
    systemic_loss_time_share DOUBLE,
    policer_time_share DOUBLE,
    slow_start_time_share DOUBLE,
    -- Of its lost segments.
    systemic_share DOUBLE,
    policer_bps BIGINT,
    policer_burst_bytes BIGINT
);

-- A flow that was captured more than once is replaced by the join, or by the fuller copy.
CREATE TABLE replacements (flow_id UINTEGER NOT NULL, by_flow_id UINTEGER NOT NULL);

-- Within a flow, rows are stored in the order in which they passed the capture point.
-- Naming each column's compression spares DuckDB a trial of the others.
CREATE TABLE segment_rows (
    flow_id UINTEGER USING COMPRESSION rle,
    time_ns BIGINT USING COMPRESSION bitpacking,
    frame BIGINT USING COMPRESSION bitpacking,
    stream_offset BIGINT USING COMPRESSION bitpacking,
    length_bytes USMALLINT USING COMPRESSION rle,
    ip_id USMALLINT USING COMPRESSION uncompressed,
    tsval UINTEGER USING COMPRESSION bitpacking,
    marks UTINYINT USING COMPRESSION uncompressed,
    rule_id UTINYINT USING COMPRESSION rle,
    rtt_ns BIGINT USING COMPRESSION bitpacking,
    forward_delay_ns BIGINT USING COMPRESSION bitpacking,
    in_flight_bytes UINTEGER USING COMPRESSION bitpacking,
    window_free_bytes UINTEGER USING COMPRESSION bitpacking
);
