/* SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only */
/* What the senders use of Linux's TCP. The loader finds each member's offset by its name, so
 * building needs no kernel headers. */
#ifndef SENDERS_TCP_H
#define SENDERS_TCP_H

#include <linux/types.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

/* The kernel takes a congestion control only under a licence string that it knows allows the GPL. */
char LICENSE[] SEC("license") = "GPL";

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct sock {
  int sk_err;
};
struct inet_connection_sock {
  __u64 icsk_ca_priv[13];
};
struct tcp_sock {
  struct inet_connection_sock inet_conn;
  __u32 snd_una, snd_nxt, snd_cwnd, snd_ssthresh;
  __u8 is_cwnd_limited : 1;
};
struct ack_sample {
  __u32 pkts_acked;
  __s32 rtt_us;
};
#pragma clang attribute pop

typedef __u32 Hook(unsigned long long *arguments);
struct tcp_congestion_ops {
  char name[16];
  Hook *init, *pkts_acked, *cong_avoid, *ssthresh, *undo_cwnd;
};

extern void tcp_cong_avoid_ai(struct tcp_sock *tp, __u32 per_increase, __u32 acked) __ksym;
extern void tcp_reno_cong_avoid(struct sock *sk, __u32 ack, __u32 acked) __ksym;
extern __u32 tcp_reno_ssthresh(struct sock *sk) __ksym;
extern __u32 tcp_reno_undo_cwnd(struct sock *sk) __ksym;

static inline struct tcp_sock *tcp_sk(struct sock *sk) { return (struct tcp_sock *)sk; }

static inline bool is_cwnd_limited(struct tcp_sock *tp) {
  return BPF_CORE_READ_BITFIELD(tp, is_cwnd_limited);
}

/* Both senders answer a loss as Reno does. */
SEC("struct_ops/reno_ssthresh")
__u32 BPF_PROG(reno_ssthresh, struct sock *sk) { return tcp_reno_ssthresh(sk); }

SEC("struct_ops/reno_undo_cwnd")
__u32 BPF_PROG(reno_undo_cwnd, struct sock *sk) { return tcp_reno_undo_cwnd(sk); }

#endif
