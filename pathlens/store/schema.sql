-- Store format 3. docs/reference/store.md describes what users may rely on.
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
    evicted_connections BIGINT,
    clock_steps BIGINT,
    -- QUIC connections whose packets could not be opened.
    sealed_connections BIGINT
);

CREATE TABLE capture_files (
    set_id INTEGER NOT NULL,
    position INTEGER NOT NULL,
    path VARCHAR NOT NULL,
    -- Of the file's size and its first and last bytes: known without reading it through.
    fingerprint VARCHAR,
    frames BIGINT,
    dropped_packets BIGINT,
    damage VARCHAR,
    repeated_frames BIGINT
);

-- A label without a value has an empty one.
CREATE TABLE capture_labels (set_id INTEGER NOT NULL, key VARCHAR NOT NULL, value VARCHAR NOT NULL);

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
    policer_burst_bytes BIGINT,
    -- What its input shows, if less than packets: segments, round-trips or totals.
    detail VARCHAR,
    connection_id UINTEGER,
    from_client BOOLEAN,
    base_rtt_ns BIGINT,
    timeouts BIGINT,
    loss_probes BIGINT,
    max_flight_bytes UINTEGER,
    peak_rate_bps BIGINT,
    black_hole_passes_bytes USMALLINT,
    -- The kind of queue that dropped its segments, and the delay at which that is full.
    drop_tail_probability DOUBLE,
    codel_probability DOUBLE,
    red_probability DOUBLE,
    full_queue_ns BIGINT,
    -- Evidence that failed a check, and was set aside.
    sack_broken BOOLEAN,
    timestamps_bad BOOLEAN,
    handshake_slow BOOLEAN,
    ssrc UINTEGER,
    jitter_ns BIGINT,
    link_jitter_ns BIGINT,
    -- For QUIC: read, or else missing, wrong, or cut by the snap length.
    keys VARCHAR,
    -- If the delay floor changed: when each route began, and its floor above delay_floor_ns.
    routes STRUCT(start_ns BIGINT, within_ns BIGINT, extra_ns BIGINT)[],
    -- From mid-path: the lost segments that never reached the capture point.
    lost_upstream_segments BIGINT
);

CREATE TABLE connection_rows (
    id UINTEGER NOT NULL,
    set_id INTEGER NOT NULL,
    client VARCHAR NOT NULL,
    client_port USMALLINT NOT NULL,
    server VARCHAR NOT NULL,
    server_port USMALLINT NOT NULL,
    outcome VARCHAR NOT NULL,
    start_ns BIGINT NOT NULL,
    end_ns BIGINT NOT NULL,
    first_frame BIGINT,
    last_frame BIGINT,
    handshake_seen BOOLEAN,
    handshake_rtt_ns BIGINT,
    client_rtt_ns BIGINT,
    server_rtt_ns BIGINT,
    client_offers_scaling BOOLEAN,
    server_offers_scaling BOOLEAN,
    client_fin_ns BIGINT,
    server_fin_ns BIGINT,
    failed_by VARCHAR,
    -- The requests that its client began.
    turns UINTEGER,
    -- That its client is the end that asks.
    role_probability DOUBLE,
    -- An end acknowledged only with its own data, so its round trip may hold its time to write.
    is_rtt_a_bound BOOLEAN,
    -- Null is tcp. A row of dns is a call for a name that led to no connection.
    protocol VARCHAR,
    server_name VARCHAR,
    is_multiplexed BOOLEAN,
    -- Of one that never opened: whether another took its place. And of that other: what failed.
    is_attempt BOOLEAN,
    fell_back_from VARCHAR
);

CREATE TABLE lookup_rows (
    set_id INTEGER NOT NULL,
    -- The connection that its call led to, or else the row of dns that stands for its call.
    connection_id UINTEGER,
    call_frame BIGINT NOT NULL,
    client VARCHAR NOT NULL,
    client_port USMALLINT NOT NULL,
    server VARCHAR NOT NULL,
    server_port USMALLINT NOT NULL,
    name VARCHAR,
    query_type USMALLINT,
    queries UINTEGER NOT NULL,
    start_ns BIGINT NOT NULL,
    -- Of its response, or else of its last query.
    end_ns BIGINT NOT NULL,
    first_frame BIGINT NOT NULL,
    last_frame BIGINT NOT NULL,
    response_code UTINYINT,
    -- The response has answers that the capture does not hold.
    is_cut BOOLEAN NOT NULL,
    -- Parted by spaces.
    addresses VARCHAR
);

CREATE TABLE event_rows (
    set_id INTEGER NOT NULL,
    connection_id UINTEGER NOT NULL,
    time_ns BIGINT NOT NULL,
    frame BIGINT,
    event VARCHAR NOT NULL,
    from_client BOOLEAN NOT NULL,
    mtu_bytes UINTEGER
);

-- The ledger. A connection's waits hold each of its instants once. Those without a connection are
-- a datagram flow's own, or the copies that a flow made from several captures keeps.
CREATE TABLE wait_rows (
    set_id INTEGER,
    connection_id UINTEGER,
    -- Whose packets were awaited.
    flow_id UINTEGER,
    turn UINTEGER NOT NULL,
    start_ns BIGINT NOT NULL,
    end_ns BIGINT NOT NULL,
    cause_id UTINYINT NOT NULL,
    is_idle BOOLEAN NOT NULL,
    from_client BOOLEAN NOT NULL,
    data_bytes UINTEGER NOT NULL,
    first_frame BIGINT,
    last_frame BIGINT
);

-- The probability of each cause of a loss, and of the flow's later losses up to its next row.
CREATE TABLE loss_rows (
    flow_id UINTEGER NOT NULL,
    time_ns BIGINT NOT NULL,
    stream_offset BIGINT NOT NULL,
    congestion DOUBLE NOT NULL,
    systemic DOUBLE NOT NULL,
    policer DOUBLE NOT NULL
);

CREATE TABLE episode_rows (
    flow_id UINTEGER NOT NULL,
    episode UINTEGER NOT NULL,
    start_ns BIGINT NOT NULL
);

-- The flows of each transfer, as its own capture set shows them.
CREATE TABLE streams (
    set_id INTEGER NOT NULL,
    flow_id UINTEGER NOT NULL,
    first_flow_id UINTEGER NOT NULL
);

-- What `detect --save` and `fit --save` add. It lasts as long as its flows do.
CREATE TABLE sharing (
    flow_id UINTEGER NOT NULL,
    other_flow_id UINTEGER NOT NULL,
    verdict VARCHAR NOT NULL,
    kind VARCHAR,
    confidence DOUBLE,
    evidence VARCHAR NOT NULL,
    fair_queued BOOLEAN,
    rtt_ratio DOUBLE
);

CREATE TABLE sharing_stretches (
    flow_id UINTEGER NOT NULL,
    other_flow_id UINTEGER NOT NULL,
    start_ns BIGINT NOT NULL,
    end_ns BIGINT NOT NULL,
    verdict VARCHAR NOT NULL,
    kind VARCHAR,
    confidence DOUBLE,
    evidence VARCHAR NOT NULL
);

CREATE TABLE models (
    id UINTEGER NOT NULL,
    src VARCHAR NOT NULL,
    dst VARCHAR NOT NULL,
    base_rtt_ns BIGINT,
    losses VARCHAR NOT NULL,
    packets BIGINT NOT NULL,
    lost_packets BIGINT NOT NULL,
    loss_rate DOUBLE,
    loss_rate_low DOUBLE,
    loss_rate_high DOUBLE,
    withheld VARCHAR,
    process VARCHAR,
    kind VARCHAR,
    burst_interval_ns BIGINT,
    burst_length_ns BIGINT,
    burst_loss_probability DOUBLE,
    acceptable BOOLEAN,
    stationary BOOLEAN,
    model_file VARCHAR
);

CREATE TABLE model_flows (model_id UINTEGER NOT NULL, flow_id UINTEGER NOT NULL);

CREATE TABLE bursts (
    model_id UINTEGER NOT NULL,
    start_ns BIGINT NOT NULL,
    end_ns BIGINT NOT NULL,
    packets BIGINT NOT NULL,
    lost_packets BIGINT NOT NULL,
    probability DOUBLE NOT NULL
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
    window_free_bytes UINTEGER USING COMPRESSION bitpacking,
    trigger_id UTINYINT USING COMPRESSION bitpacking,
    acked_after_us INTEGER USING COMPRESSION bitpacking
);
