/* A link whose queue is the kernel's own. A packet is sent through a TAP device, whose qdisc
 * network.py has set, and read back from it. One that never comes back was dropped. */
#include <arpa/inet.h>
#include <errno.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "linkemu.h"

/* A queued packet counts against its socket's buffer, which must never be the limit. */
static const int SEND_BUFFER_BYTES = 1 << 28;

/* A packet's ticket is its place here, and travels as its frame's destination address. */
enum { MAX_TICKETS = 1 << 24 };
static Packet *holders[MAX_TICKETS];
static uint32_t tickets;

void open_qdisc(Qdisc *qdisc, int number) {
  char name[IF_NAMESIZE];
  snprintf(name, sizeof name, "qdisc%d", number);
  qdisc->exit = open_device(name, IFF_TAP);
  qdisc->device_index = if_nametoindex(name);
  qdisc->entrance = socket(AF_PACKET, SOCK_DGRAM, 0);
  if (setsockopt(qdisc->entrance, SOL_SOCKET, SO_SNDBUFFORCE, &SEND_BUFFER_BYTES, sizeof(int)))
    fail("opening a packet socket");
}

void enter_qdisc(const Qdisc *qdisc, Packet *packet, double now_s) {
  if (tickets == MAX_TICKETS) errno = ENOMEM, fail("too many packets for one run");
  struct sockaddr_ll to = {.sll_family = AF_PACKET,
                           .sll_protocol = htons(is_ipv6(packet) ? ETH_P_IPV6 : ETH_P_IP),
                           .sll_ifindex = qdisc->device_index,
                           .sll_halen = ETH_ALEN};
  memcpy(to.sll_addr, &tickets, sizeof tickets);
  holders[tickets++] = packet;
  packet->enqueued_s = now_s;
  bool sent = sendto(qdisc->entrance, packet->data, packet->bytes, 0, (void *)&to, sizeof to) > 0;
  if (!sent && errno != ENOBUFS) fail("sending to a qdisc");
}

/* The packet is read again, since the qdisc may have marked it. */
Packet *leave_qdisc(const Qdisc *qdisc) {
  struct ethhdr header;
  uint8_t data[MTU];
  uint32_t ticket;
  struct iovec parts[] = {{&header, sizeof header}, {data, MTU}};
  if (readv(qdisc->exit, parts, 2) < 0) fail("reading from a qdisc");
  memcpy(&ticket, header.h_dest, sizeof ticket);
  Packet *packet = holders[ticket];
  holders[ticket] = NULL;
  memcpy(packet->data, data, packet->bytes);
  return packet;
}

void drop_unreturned(double now_s) {
  for (uint32_t ticket = 0; ticket < tickets; ticket++) {
    Packet *packet = holders[ticket];
    if (packet) drop_for_congestion(packet->path->hops[packet->hops_done].link, packet, now_s);
  }
}
