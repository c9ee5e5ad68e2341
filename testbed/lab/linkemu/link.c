/* One link. A packet meets random loss, the policer, the queue and the wire, in that order. */
#include <math.h>
#include <stdlib.h>

#include "linkemu.h"

bool read_link(FILE *config, Link *link) {
  Bursts *bursts = &link->bursts;
  return fscanf(config, "%u %d %lf %lf", &link->aqm, &link->buffer_packets, &link->class1_share,
                &link->rate_bps) == 4 &&
         fscanf(config, "%lf %lf %lf %lf", &link->delay_s, &link->jitter_s,
                &link->hold_probability, &link->hold_s) == 4 &&
         fscanf(config, "%lf %lf %lf %lf %lf", &bursts->loss_outside, &bursts->loss_inside,
                &bursts->gap_s, &bursts->gap_sd_s, &bursts->burst_s) == 5 &&
         fscanf(config, "%lf %lf %d", &link->policer.rate_bps, &link->policer.depth_bytes,
                &link->mtu_bytes) == 3;
}

/* Jitter keeps packets in order, as link-layer retries do; a held packet is overtaken. */
static void propagate(Link *link, Packet *packet, double now_s) {
  double arrival_s = now_s + link->delay_s + exponential(link->jitter_s);
  link->last_arrival_s = fmax(link->last_arrival_s, arrival_s);
  double held_s = drand48() < link->hold_probability ? link->hold_s : 0;
  packet->hops_done++;
  schedule((Event){.at_s = link->last_arrival_s + held_s, .packet = packet});
}

void drop_for_congestion(Link *link, Packet *packet, double now_s) {
  link->dropped_packets++;
  finish(packet, "congestion", now_s);
}

static void push(Queue *queue, Packet *packet) {
  packet->next = NULL;
  if (queue->head) queue->tail->next = packet;
  else queue->head = packet;
  queue->tail = packet;
  queue->length++;
}

static Packet *pop(Queue *queue) {
  Packet *packet = queue->head;
  queue->head = packet->next;
  queue->length--;
  return packet;
}

/* Weighted fair queueing between the two classes; NULL when both are empty. */
static Queue *next_in_turn(Link *link) {
  Queue *first = &link->queues[0], *second = &link->queues[1];
  if (!second->head) return first->head ? first : NULL;
  return first->head && first->virtual_finish <= second->virtual_finish ? first : second;
}

/* Counts a packet's wait and its transmission, and returns when that ends. */
static double count_sent(Link *link, Packet *packet, double now_s) {
  double waited_s = now_s - packet->enqueued_s;
  packet->waited_s += waited_s;
  link->waited_s += waited_s;

  double done_s = now_s + 8 * packet->bytes / link->rate_bps;
  if (link->sent_packets++ == 0) link->first_sent_s = now_s;
  link->last_done_s = done_s;
  link->busy_s += done_s - now_s;
  return done_s;
}

static void transmit(Link *link, Queue *queue, Packet *packet, double now_s) {
  double share = queue == &link->queues[1] ? link->class1_share : 1 - link->class1_share;
  link->virtual_time = queue->virtual_finish;
  queue->virtual_finish += packet->bytes / share;
  double done_s = count_sent(link, packet, now_s);
  link->busy = true;
  schedule((Event){.at_s = done_s, .link = link});
  propagate(link, packet, done_s);
}

/* A shaper lets a packet go whole, and makes the next one wait. */
void forward_from_qdisc(Link *link, double now_s) {
  Packet *packet = leave_qdisc(&link->qdisc);
  count_sent(link, packet, now_s);
  propagate(link, packet, now_s);
}

void transmit_next(Link *link, double now_s) {
  link->busy = false;
  for (Queue *queue; !link->busy && (queue = next_in_turn(link));) {
    Packet *packet = pop(queue);
    if (link->aqm == CODEL && codel_drops(queue, now_s - packet->enqueued_s, now_s))
      drop_for_congestion(link, packet, now_s);
    else
      transmit(link, queue, packet, now_s);
  }
}

static void enqueue(Link *link, Queue *queue, Packet *packet, double now_s) {
  bool early_drop = link->aqm == RED && red_drops(queue, link->buffer_packets);
  if (early_drop || queue->length >= link->buffer_packets) {
    drop_for_congestion(link, packet, now_s);
    return;
  }
  /* An idle class saves up no credit. */
  if (!queue->head) queue->virtual_finish = fmax(queue->virtual_finish, link->virtual_time);
  packet->enqueued_s = now_s;
  push(queue, packet);
  if (!link->busy) transmit_next(link, now_s);
}

static bool is_full(const Link *link, int traffic_class) {
  return link->queues[traffic_class].length >= link->buffer_packets;
}

/* A dynamic method sends a packet that finds its lane full to the best one with room. */
static Link *split(Hop hop, Packet *packet, double now_s) {
  Splitter *s = &hop.link->splitter;
  packet->lane = choose_lane(s, packet->hash, packet->bytes, now_s);
  if (s->method != STATIC && is_full(s->lanes[packet->lane], hop.traffic_class))
    for (int lane = s->lane_count - 1; lane >= 0; lane--)
      if (!is_full(s->lanes[lane], hop.traffic_class)) packet->lane = lane;
  return s->lanes[packet->lane];
}

void enter_link(Hop hop, Packet *packet, double now_s) {
  Link *link = hop.link->splitter.lane_count ? split(hop, packet, now_s) : hop.link;
  if (packet->bytes > link->mtu_bytes || bursts_drop(&link->bursts, now_s))
    finish(packet, "systemic", now_s);
  else if (policer_drops(&link->policer, packet->bytes, now_s)) finish(packet, "policer", now_s);
  else if (link->aqm == KERNEL) enter_qdisc(&link->qdisc, packet, now_s);
  else if (link->rate_bps) enqueue(link, &link->queues[hop.traffic_class], packet, now_s);
  else propagate(link, packet, now_s);
}
