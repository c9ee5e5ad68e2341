/* A user-space network of queues behind one TUN device. It logs the fate of every packet of the
 * observed flows, so that a capture of real kernel TCP comes with an exact answer key. */
#ifndef LINKEMU_H
#define LINKEMU_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { MTU = 1500, MAX_LINKS = 64, MAX_HOPS = 8, CLASSES = 2 };
enum { MAX_LANES = 8, MAX_BUCKETS = MAX_LANES * MAX_LANES };

typedef struct Link Link;

typedef struct {
  Link *link;
  int traffic_class;
} Hop;

typedef struct {
  int length;
  Hop hops[MAX_HOPS];
} Path;

typedef struct Packet {
  struct Packet *next; /* in its queue */
  const Path *path;
  int hops_done, lane;
  double hash; /* of its connection, from 0 to 1 */
  double sent_s, enqueued_s, waited_s;
  bool captured, reverse;
  int server_port, payload_bytes, bytes;
  uint32_t sequence;
  uint8_t data[MTU];
} Packet;

typedef struct {
  double first_above_s, next_drop_s;
  int drop_count;
  bool dropping;
} Codel;

typedef struct {
  Packet *head, *tail;
  int length;
  double virtual_finish, red_average;
  Codel codel;
} Queue;

typedef struct {
  double loss_outside, loss_inside, gap_s, gap_sd_s, burst_s;
  double state_ends_s;
  bool inside;
} Bursts;

typedef struct {
  double rate_bps, depth_bytes;
  double tokens_bytes, refilled_s;
} Policer;

typedef enum { DROPTAIL, RED, CODEL, KERNEL } Aqm;

typedef struct {
  int device_index, entrance, exit; /* the last two are file descriptors */
} Qdisc;

typedef struct {
  double bps, at_s;
} Meter;

typedef enum { STATIC, BBH, DCH } SplitMethod;

typedef struct {
  SplitMethod method;
  int biased, lane_count;
  Link *lanes[MAX_LANES]; /* best first */
  double rates_bps[MAX_LANES], total_bps, balanced_s;
  Meter meters[MAX_BUCKETS];         /* of each lane under DCH, and each bucket under BBH */
  double arcs[MAX_LANES][MAX_LANES]; /* i's part of its dial with j, as a share of all hashes */
  int bucket_lanes[MAX_BUCKETS];
} Splitter;

struct Link {
  double rate_bps; /* 0: no queue */
  double delay_s, jitter_s, hold_probability, hold_s, class1_share;
  int buffer_packets, mtu_bytes;
  Aqm aqm;
  Qdisc qdisc; /* if aqm is KERNEL */
  Bursts bursts;
  Policer policer;
  Splitter splitter; /* if it has lanes, the link is one of them and nothing more */

  Queue queues[CLASSES];
  bool busy;
  double virtual_time, last_arrival_s;

  long sent_packets, dropped_packets;
  double waited_s, busy_s, first_sent_s, last_done_s;
};

/* Either `packet` reaches its next hop, or `link` has finished a transmission. */
typedef struct {
  double at_s;
  uint64_t order;
  Packet *packet;
  Link *link;
} Event;

/* events.c */
void schedule(Event event);
double next_event_s(void);
Event take_event(void);

/* drops.c */
double exponential(double mean);
bool bursts_drop(Bursts *bursts, double now_s);
bool policer_drops(Policer *policer, int bytes, double now_s);
bool red_drops(Queue *queue, int buffer_packets);
bool codel_drops(Queue *queue, double sojourn_s, double now_s);

/* link.c */
bool read_link(FILE *config, Link *link);
void enter_link(Hop hop, Packet *packet, double now_s);
void transmit_next(Link *link, double now_s);
void forward_from_qdisc(Link *link, double now_s);
void drop_for_congestion(Link *link, Packet *packet, double now_s);

/* qdisc.c */
void open_qdisc(Qdisc *qdisc, int number);
void enter_qdisc(const Qdisc *qdisc, Packet *packet, double now_s);
Packet *leave_qdisc(const Qdisc *qdisc);
void drop_unreturned(double now_s);

/* split.c */
void start_splitter(Splitter *splitter);
int choose_lane(Splitter *splitter, double hash, int bytes, double now_s);

/* routes.c */
bool read_splitter(FILE *config, Splitter *splitter, Link *links, int link_count);
bool read_routes(FILE *config, Link *links, int link_count);
bool is_ipv6(const Packet *packet);
bool route(Packet *packet, long seed);

/* main.c */
void fail(const char *what);
int open_device(const char *name, short kind);
void finish(Packet *packet, const char *fate, double now_s);

#endif
