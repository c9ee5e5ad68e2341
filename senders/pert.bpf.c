/* SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only */
/* PERT (Bhandarkar et al., SIGCOMM 2007): Reno that emulates gentle RED from its own RTT samples.
 * crates/sim/src/congestion/pert.rs simulates it. */
#include "tcp.h"

/* BPF has no floating point, so the compiler turns each setting into a whole number. */
#define ONE (1ULL << 32)
enum : __u64 {
  MIN_THRESHOLD_US = (__u64)(PERT_MIN_MS * 1e3),
  MAX_THRESHOLD_US = (__u64)(PERT_MAX_MS * 1e3),
  MAX_PROBABILITY = (__u64)(PERT_PROBABILITY * ONE),
  KEPT_PER_MILLE = (__u64)(1000.5 - PERT_DECREASE * 1e3),
};
_Static_assert(0 < MIN_THRESHOLD_US && MIN_THRESHOLD_US < MAX_THRESHOLD_US,
               "PERT_MIN_MS must be above 0 and under PERT_MAX_MS");
_Static_assert(0 < MAX_PROBABILITY && MAX_PROBABILITY <= ONE, "PERT_PROBABILITY must be in (0, 1]");
_Static_assert(0 < KEPT_PER_MILLE && KEPT_PER_MILLE < 1000, "PERT_DECREASE must be in (0, 1)");

enum {
  SMOOTHED_SAMPLES = 100, /* a weight of 0.99 for history */
  /* A lone segment's round trip this far above the smoothed one includes the delayed-ACK timer. */
  DELAYED_ACK_US = 30000,
  MIN_SSTHRESH = 2, /* RFC 5681 */
};

struct pert_state {
  __u64 rtt_sum_us; /* the smoothed RTT times SMOOTHED_SAMPLES, which keeps its fraction */
  __u32 min_rtt_us;
  __u32 quiet_until; /* one response in a round trip: none until this has been acknowledged */
};

static struct pert_state *state_of(struct sock *sk) {
  return (struct pert_state *)tcp_sk(sk)->inet_conn.icsk_ca_priv;
}

static __u64 smoothed_rtt_us(const struct pert_state *state) {
  return state->rtt_sum_us / SMOOTHED_SAMPLES;
}

/* Out of ONE, for each ACK. */
static __u64 response_probability(const struct pert_state *state) {
  __u64 rtt_us = smoothed_rtt_us(state);
  if (rtt_us <= state->min_rtt_us + MIN_THRESHOLD_US) return 0;
  __u64 queue_us = rtt_us - state->min_rtt_us;
  if (queue_us < MAX_THRESHOLD_US)
    return MAX_PROBABILITY * (queue_us - MIN_THRESHOLD_US) / (MAX_THRESHOLD_US - MIN_THRESHOLD_US);
  return MAX_PROBABILITY + (ONE - MAX_PROBABILITY) * (queue_us - MAX_THRESHOLD_US) / MAX_THRESHOLD_US;
}

SEC("struct_ops/pert_init")
void BPF_PROG(pert_init, struct sock *sk) { state_of(sk)->quiet_until = tcp_sk(sk)->snd_una; }

SEC("struct_ops/pert_acked")
void BPF_PROG(pert_acked, struct sock *sk, const struct ack_sample *ack) {
  struct pert_state *state = state_of(sk);
  if (ack->rtt_us <= 0) return;
  __u64 rtt_us = ack->rtt_us;
  if (!state->min_rtt_us) {
    state->min_rtt_us = rtt_us;
    state->rtt_sum_us = rtt_us * SMOOTHED_SAMPLES;
  }
  /* The delayed-ACK timer would read as a queue, and pin the window at two or three segments. */
  if (ack->pkts_acked == 1 && rtt_us > smoothed_rtt_us(state) + DELAYED_ACK_US) return;
  state->rtt_sum_us += rtt_us - smoothed_rtt_us(state);
  if (rtt_us < state->min_rtt_us) state->min_rtt_us = rtt_us;
}

SEC("struct_ops/pert_avoid")
void BPF_PROG(pert_avoid, struct sock *sk, __u32 ack, __u32 acked) {
  struct tcp_sock *tp = tcp_sk(sk);
  struct pert_state *state = state_of(sk);
  bool is_quiet = (__s32)(tp->snd_una - state->quiet_until) <= 0;
  /* Left behind, the mark would seem to lie ahead again after 2 GB. */
  if (!is_quiet) state->quiet_until = tp->snd_una - 1;
  if (is_quiet || bpf_get_prandom_u32() >= response_probability(state)) {
    tcp_reno_cong_avoid(sk, ack, acked);
    return;
  }
  __u32 kept = tp->snd_cwnd * KEPT_PER_MILLE / 1000;
  tp->snd_cwnd = tp->snd_ssthresh = kept > MIN_SSTHRESH ? kept : MIN_SSTHRESH;
  state->quiet_until = tp->snd_nxt;
}

SEC(".struct_ops")
struct tcp_congestion_ops pert = {
    .name = "pert",
    .init = (Hook *)pert_init,
    .pkts_acked = (Hook *)pert_acked,
    .cong_avoid = (Hook *)pert_avoid,
    .ssthresh = reno_ssthresh,
    .undo_cwnd = reno_undo_cwnd,
};
