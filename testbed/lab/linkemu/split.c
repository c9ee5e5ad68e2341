/* A router that hashes flows onto parallel links, its lanes (Ji, HPL-2003-98).
 * Ji gives no values for the control loop; these are the ones in docs/methods/splitting.md. */
#include <math.h>

#include "linkemu.h"

static const double PERIOD_S = 0.5, IMBALANCE_SHARE = 0.02, BIASED_UTILISATION = 0.95;
static const double ROUNDING_BPS = 0.01;

static double load_bps(Meter *meter, double now_s) {
  meter->bps *= exp((meter->at_s - now_s) / PERIOD_S);
  meter->at_s = now_s;
  return meter->bps;
}

static void count(Meter *meter, int bytes, double now_s) {
  meter->bps = load_bps(meter, now_s) + 8 * bytes / PERIOD_S;
}

/* The lane at a position from 0 to 1, with each lane as long as its rate. */
static int lane_at(const Splitter *s, double position) {
  int lane = 0;
  double left_bps = position * s->total_bps;
  while (lane < s->lane_count - 1 && (left_bps -= s->rates_bps[lane]) >= 0) lane++;
  return lane;
}

void start_splitter(Splitter *s) {
  int n = s->lane_count;
  for (int i = 0; i < n; i++) s->total_bps += s->rates_bps[i];
  for (int bucket = 0; bucket < n * n; bucket++)
    s->bucket_lanes[bucket] = lane_at(s, (bucket + 0.5) / (n * n));
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++)
      s->arcs[i][j] = i == j ? 0 : s->rates_bps[i] / s->total_bps / (n - 1);
}

/* Ji's dLoad: what each lane should gain or shed. False if it is too little to act on. */
static bool desired_changes(const Splitter *s, const double *loads_bps, double *changes_bps) {
  double whole_bps = 0;
  for (int i = 0; i < s->lane_count; i++) whole_bps += loads_bps[i];
  double left_bps = whole_bps;
  for (int i = 0; i < s->lane_count; i++) {
    double first_bps = s->biased ? fmin(left_bps, BIASED_UTILISATION * s->rates_bps[i]) : 0;
    changes_bps[i] = first_bps - loads_bps[i];
    left_bps -= first_bps;
  }
  bool unbalanced = false;
  for (int i = 0; i < s->lane_count; i++) {
    changes_bps[i] += left_bps * s->rates_bps[i] / s->total_bps;
    unbalanced |= fabs(changes_bps[i]) > IMBALANCE_SHARE * whole_bps;
  }
  return unbalanced;
}

static void sort_descending(int *order, int length, const double *values) {
  for (int next = 0; next < length; next++) {
    int slot = next;
    for (; slot > 0 && values[order[slot - 1]] < values[next]; slot--)
      order[slot] = order[slot - 1];
    order[slot] = next;
  }
}

/* AdjustPointer (section 3.2), which takes a lane's load to be even over its hashes. */
static void turn_dial(Splitter *s, int from, int to, double *changes_bps) {
  double owned = 0, from_bps = s->meters[from].bps;
  for (int other = 0; other < s->lane_count; other++) owned += s->arcs[from][other];
  if (changes_bps[from] >= 0 || changes_bps[to] <= 0 || !owned) return;
  double wanted_bps = fmin(-changes_bps[from], changes_bps[to]);
  double arc = fmin(s->arcs[from][to], owned * wanted_bps / from_bps);
  double moved_bps = from_bps * arc / owned;
  s->arcs[from][to] -= arc, s->arcs[to][from] += arc;
  changes_bps[from] += moved_bps, changes_bps[to] -= moved_bps;
  s->meters[from].bps -= moved_bps, s->meters[to].bps += moved_bps;
}

static void turn_dials(Splitter *s, double now_s) {
  double loads_bps[MAX_LANES] = {0}, changes_bps[MAX_LANES];
  int n = s->lane_count, order[MAX_LANES];
  for (int i = 0; i < n; i++) loads_bps[i] = load_bps(&s->meters[i], now_s);
  if (!desired_changes(s, loads_bps, changes_bps)) return;
  sort_descending(order, n, changes_bps);
  for (int from = n - 1; from > 0; from--)
    for (int to = 0; to < from; to++) turn_dial(s, order[from], order[to], changes_bps);
}

static int dial_lane(const Splitter *s, double hash) {
  for (int i = 0; i < s->lane_count; i++)
    for (int j = i + 1; j < s->lane_count; j++) {
      if ((hash -= s->arcs[i][j]) < 0) return i;
      if ((hash -= s->arcs[j][i]) < 0) return j;
    }
  return s->lane_count - 1;
}

/* MoveBuckets (section 4): a bucket moves only if neither lane then overshoots its target. */
static void move_buckets(Splitter *s, double now_s) {
  double loads_bps[MAX_LANES] = {0}, changes_bps[MAX_LANES], orphans_bps[MAX_BUCKETS] = {0};
  int buckets = s->lane_count * s->lane_count, order[MAX_BUCKETS], neediest[MAX_LANES];
  for (int b = 0; b < buckets; b++) loads_bps[s->bucket_lanes[b]] += load_bps(&s->meters[b], now_s);
  if (!desired_changes(s, loads_bps, changes_bps)) return;
  for (int b = 0; b < buckets; b++) {
    double *change_bps = &changes_bps[s->bucket_lanes[b]];
    bool orphaned = *change_bps < 0 && *change_bps + s->meters[b].bps <= ROUNDING_BPS;
    orphans_bps[b] = orphaned ? s->meters[b].bps : -1;
    if (orphaned) *change_bps += orphans_bps[b];
  }
  sort_descending(order, buckets, orphans_bps);
  for (int *b = order; b < order + buckets && orphans_bps[*b] >= 0; b++) {
    sort_descending(neediest, s->lane_count, changes_bps);
    if (changes_bps[*neediest] - orphans_bps[*b] < -ROUNDING_BPS) continue;
    changes_bps[*neediest] -= orphans_bps[*b];
    s->bucket_lanes[*b] = *neediest;
  }
}

int choose_lane(Splitter *s, double hash, int bytes, double now_s) {
  if (s->method == STATIC) return lane_at(s, hash);
  if (!s->balanced_s) s->balanced_s = now_s;
  if (now_s >= s->balanced_s + PERIOD_S) {
    s->balanced_s = now_s;
    (s->method == DCH ? turn_dials : move_buckets)(s, now_s);
  }
  int bucket = hash * s->lane_count * s->lane_count;
  int lane = s->method == DCH ? dial_lane(s, hash) : s->bucket_lanes[bucket];
  count(&s->meters[s->method == DCH ? lane : bucket], bytes, now_s);
  return lane;
}
