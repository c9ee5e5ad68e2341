/* SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only */
/* Hacker, Noble and Athey's fractional stream: Reno that grows by 1/DIVISOR of a segment in each
 * round trip. crates/sim/src/congestion/reno.rs simulates it. */
#include "tcp.h"

_Static_assert(DIVISOR >= 1 && DIVISOR == (__u16)DIVISOR, "DIVISOR must be whole, 1 to 65535");

SEC("struct_ops/fractional_avoid")
void BPF_PROG(fractional_avoid, struct sock *sk, __u32 ack, __u32 acked) {
  struct tcp_sock *tp = tcp_sk(sk);
  if (tp->snd_cwnd < tp->snd_ssthresh) tcp_reno_cong_avoid(sk, ack, acked);
  else if (is_cwnd_limited(tp)) tcp_cong_avoid_ai(tp, DIVISOR * tp->snd_cwnd, acked);
}

SEC(".struct_ops")
struct tcp_congestion_ops fractional = {
    .name = "fractional",
    .cong_avoid = (Hook *)fractional_avoid,
    .ssthresh = reno_ssthresh,
    .undo_cwnd = reno_undo_cwnd,
};
