/* usage: linkemu TUN CONFIG LOG SEED
 * emulator.py writes CONFIG and reads LOG. Prints one line when ready; SIGTERM ends it. */
#include <fcntl.h>
#include <linux/if.h>
#include <linux/if_tun.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "linkemu.h"

static const double LATE_S = 0.002, LONGEST_SLEEP_S = 0.1;

static Link links[MAX_LINKS];
static int link_count, tun;
static long seed, handled_events, late_events;
/* From the captured flows' first packet to their last delivery of data, in either direction. */
static double began_s = INFINITY, ended_s;
static FILE *log_file;
static volatile sig_atomic_t stopping;

static void stop(int signal_number) { stopping = signal_number; }

void fail(const char *what) {
  perror(what);
  exit(EXIT_FAILURE);
}

/* The clock that tcpdump stamps packets with. */
static double clock_s(void) {
  struct timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

static bool read_network(FILE *config) {
  if (fscanf(config, "%d", &link_count) != 1 || link_count > MAX_LINKS) return false;
  for (Link *link = links; link < links + link_count; link++)
    if (!read_link(config, link)) return false;
  for (Link *link = links; link < links + link_count; link++)
    if (!read_splitter(config, &link->splitter, links, link_count)) return false;
  return read_routes(config, links, link_count);
}

int open_device(const char *name, short kind) {
  struct ifreq request = {.ifr_flags = kind | IFF_NO_PI};
  strncpy(request.ifr_name, name, IFNAMSIZ - 1);
  int device = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
  if (device < 0 || ioctl(device, TUNSETIFF, &request) < 0) fail("/dev/net/tun");
  return device;
}

void finish(Packet *packet, const char *fate, double now_s) {
  if (packet->captured) began_s = fmin(began_s, packet->sent_s);
  bool has_data = packet->captured && packet->payload_bytes > 0;
  if (has_data && !strcmp(fate, "delivered")) ended_s = now_s;
  if (has_data && !packet->reverse)
    fprintf(log_file, "packet %d %.6f %.6f %u %d %.6f %s %d\n", packet->server_port,
            packet->sent_s, now_s, packet->sequence, packet->payload_bytes, packet->waited_s, fate,
            packet->lane);
  free(packet);
}

static void advance(Packet *packet, double now_s) {
  if (packet->hops_done < packet->path->length) {
    enter_link(packet->path->hops[packet->hops_done], packet, now_s);
    return;
  }
  if (write(tun, packet->data, packet->bytes) < 0) fail("writing to the TUN device");
  finish(packet, "delivered", now_s);
}

/* Events run at their scheduled time, so lateness shows only where a packet leaves. */
static void run_due_events(double now_s) {
  while (next_event_s() <= now_s) {
    Event event = take_event();
    handled_events++;
    late_events += now_s - event.at_s > LATE_S;
    if (event.packet) advance(event.packet, event.at_s);
    else transmit_next(event.link, event.at_s);
  }
}

static void take_packet(void) {
  Packet *packet = calloc(1, sizeof *packet);
  if (!packet) fail("allocating a packet");
  packet->bytes = read(tun, packet->data, MTU);
  packet->sent_s = clock_s();
  if (packet->bytes > 0 && route(packet, seed))
    schedule((Event){.at_s = packet->sent_s, .packet = packet});
  else
    free(packet);
}

/* Input 0 is the TUN device; the others are the exits of `queued`, the links with a qdisc. */
static struct pollfd inputs[1 + MAX_LINKS];
static Link *queued[1 + MAX_LINKS];
static int input_count;

static void open_inputs(const char *tun_name) {
  tun = open_device(tun_name, IFF_TUN);
  inputs[input_count++] = (struct pollfd){.fd = tun, .events = POLLIN};
  for (Link *link = links; link < links + link_count; link++) {
    if (link->aqm != KERNEL) continue;
    open_qdisc(&link->qdisc, link - links);
    queued[input_count] = link;
    inputs[input_count++] = (struct pollfd){.fd = link->qdisc.exit, .events = POLLIN};
  }
}

static void await_packets(void) {
  double sleep_s = fmin(LONGEST_SLEEP_S, fmax(0, next_event_s() - clock_s()));
  if (ppoll(inputs, input_count, &(struct timespec){.tv_nsec = sleep_s * 1e9}, NULL) <= 0) return;
  if (inputs[0].revents) take_packet();
  for (int n = 1; n < input_count; n++)
    if (inputs[n].revents) forward_from_qdisc(queued[n], clock_s());
}

static void log_totals(void) {
  for (Link *link = links; link < links + link_count; link++) {
    double active_s = link->last_done_s - link->first_sent_s;
    fprintf(log_file, "link %ld %ld %.6f %.3f\n", link->sent_packets, link->dropped_packets,
            link->waited_s, link->sent_packets ? link->busy_s / active_s : 0);
  }
  fprintf(log_file, "duration %.6f\n", fmax(0, ended_s - began_s));
  fprintf(log_file, "late %.6f\n", late_events / fmax(1, handled_events));
}

int main(int argc, char **argv) {
  if (argc != 5) {
    fputs("usage: linkemu TUN CONFIG LOG SEED\n", stderr);
    return EXIT_FAILURE;
  }
  FILE *config = fopen(argv[2], "r");
  if (!config) fail(argv[2]);
  if (!read_network(config)) {
    fputs("linkemu: over 64 links, 8 lanes, 256 routes, 4 paths or 8 hops, or a bad value\n",
          stderr);
    return EXIT_FAILURE;
  }
  fclose(config);
  log_file = fopen(argv[3], "w");
  if (!log_file) fail(argv[3]);
  open_inputs(argv[1]);
  srand48(seed = atol(argv[4]));
  signal(SIGTERM, stop);
  fputs("linkemu: listening\n", stderr);

  while (!stopping) {
    run_due_events(clock_s());
    await_packets();
  }
  drop_unreturned(clock_s());
  log_totals();
  return fclose(log_file) ? EXIT_FAILURE : EXIT_SUCCESS;
}
