//! A seeded packet-level simulator of TCP senders, queues and parallel links.
