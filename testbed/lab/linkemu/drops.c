/* The ways a link decides to drop a packet, other than a full buffer. */
#include <math.h>
#include <stdlib.h>

#include "linkemu.h"

static const double SHORTEST_GAP_S = 0.01;
static const double RED_WEIGHT = 0.01, RED_MAX_PROBABILITY = 0.1;
static const double CODEL_TARGET_S = 0.005, CODEL_INTERVAL_S = 0.1; /* RFC 8289 */
static const double CODEL_MEMORY_S = 1.6;                           /* 16 intervals */

double exponential(double mean) { return -mean * log(1 - drand48()); }

static double standard_normal(void) { return sqrt(exponential(2)) * cos(2 * M_PI * drand48()); }

static double draw_gap_s(const Bursts *bursts) {
  if (!bursts->gap_sd_s) return exponential(bursts->gap_s);
  return fmax(SHORTEST_GAP_S, bursts->gap_s + bursts->gap_sd_s * standard_normal());
}

/* Bursts follow the clock, not the packets, so a sender cannot change when they come. */
bool bursts_drop(Bursts *bursts, double now_s) {
  if (!bursts->state_ends_s) bursts->state_ends_s = now_s + bursts->gap_s * drand48();
  while (bursts->gap_s && bursts->state_ends_s < now_s) {
    bursts->inside = !bursts->inside;
    bursts->state_ends_s += bursts->inside ? exponential(bursts->burst_s) : draw_gap_s(bursts);
  }
  return drand48() < (bursts->inside ? bursts->loss_inside : bursts->loss_outside);
}

bool policer_drops(Policer *policer, int bytes, double now_s) {
  if (!policer->rate_bps) return false;
  double earned_bytes = (now_s - policer->refilled_s) * policer->rate_bps / 8;
  policer->tokens_bytes = fmin(policer->depth_bytes, policer->tokens_bytes + earned_bytes);
  policer->refilled_s = now_s;
  if (policer->tokens_bytes < bytes) return true;
  policer->tokens_bytes -= bytes;
  return false;
}

/* Gentle RED, with thresholds at a sixth and a half of the buffer. */
bool red_drops(Queue *queue, int buffer_packets) {
  double low = buffer_packets / 6.0, high = buffer_packets / 2.0;
  queue->red_average += RED_WEIGHT * (queue->length - queue->red_average);
  double average = queue->red_average;
  if (average < high) return drand48() < RED_MAX_PROBABILITY * (average - low) / (high - low);
  return drand48() < RED_MAX_PROBABILITY + (1 - RED_MAX_PROBABILITY) * (average - high) / high;
}

bool codel_drops(Queue *queue, double sojourn_s, double now_s) {
  Codel *codel = &queue->codel;
  if (sojourn_s < CODEL_TARGET_S || queue->length == 0) {
    codel->first_above_s = 0;
    codel->dropping = false;
    return false;
  }
  if (!codel->first_above_s) codel->first_above_s = now_s;
  if (now_s - codel->first_above_s < CODEL_INTERVAL_S) return false;
  if (codel->dropping) {
    if (now_s < codel->next_drop_s) return false;
    codel->drop_count++;
  } else {
    bool dropped_lately = now_s - codel->next_drop_s < CODEL_MEMORY_S;
    codel->drop_count = dropped_lately && codel->drop_count > 2 ? codel->drop_count - 2 : 1;
    codel->dropping = true;
  }
  codel->next_drop_s = now_s + CODEL_INTERVAL_S / sqrt(codel->drop_count);
  return true;
}
