/* Which links a packet crosses, chosen by its server port, its direction and the time. */
#include <netinet/in.h>

#include "linkemu.h"

enum { MAX_ROUTES = 256, MAX_PATHS = 4 };
enum { IPV4_BYTES = 20, IPV6_BYTES = 40, UDP_BYTES = 8 };
enum { TCP_SEQUENCE_AT = 4, TCP_DATA_OFFSET_AT = 12, RTP_TIMESTAMP_AT = UDP_BYTES + 4 };

/* The receiver's networks are 198.51.100.0/24 and 2001:db8:2::/64; one source byte tells. */
enum { IPV4_TELLTALE_AT = 12, IPV4_RECEIVER = 198, IPV6_TELLTALE_AT = 13, IPV6_RECEIVER = 2 };

typedef struct {
  int server_port, reverse, captured;
  double from_s; /* since the run's first packet */
  int path_count, turn;
  Path paths[MAX_PATHS];
} Route;

static Route routes[MAX_ROUTES];
static int route_count;

static bool read_count(FILE *config, int *count, int most) {
  return fscanf(config, "%d", count) == 1 && *count >= 0 && *count <= most;
}

static bool read_path(FILE *config, Path *path, Link *links, int link_count) {
  if (!read_count(config, &path->length, MAX_HOPS)) return false;
  for (Hop *hop = path->hops; hop < path->hops + path->length; hop++) {
    int index;
    if (!read_count(config, &index, link_count - 1)) return false;
    if (!read_count(config, &hop->traffic_class, CLASSES - 1)) return false;
    hop->link = &links[index];
  }
  return true;
}

bool read_splitter(FILE *config, Splitter *s, Link *links, int link_count) {
  if (fscanf(config, "%u %d", &s->method, &s->biased) != 2) return false;
  if (!read_count(config, &s->lane_count, MAX_LANES)) return false;
  for (int lane = 0, index; lane < s->lane_count; lane++) {
    if (!read_count(config, &index, link_count - 1)) return false;
    s->lanes[lane] = &links[index];
    s->rates_bps[lane] = links[index].rate_bps;
  }
  start_splitter(s);
  return true;
}

bool read_routes(FILE *config, Link *links, int link_count) {
  if (!read_count(config, &route_count, MAX_ROUTES)) return false;
  for (Route *r = routes; r < routes + route_count; r++) {
    if (fscanf(config, "%d %d %d %lf", &r->server_port, &r->reverse, &r->captured, &r->from_s) != 4)
      return false;
    if (!read_count(config, &r->path_count, MAX_PATHS)) return false;
    for (Path *path = r->paths; path < r->paths + r->path_count; path++)
      if (!read_path(config, path, links, link_count)) return false;
  }
  return true;
}

/* A later route replaces an earlier one once its time has come. */
static Route *current_route(int server_port, bool reverse, double now_s) {
  static double first_packet_s;
  if (!first_packet_s) first_packet_s = now_s;
  for (int i = route_count - 1; i >= 0; i--) {
    Route *r = &routes[i];
    if (r->server_port == server_port && r->reverse == reverse &&
        r->from_s <= now_s - first_packet_s)
      return r;
  }
  return NULL;
}

static uint16_t read_u16(const uint8_t *bytes) { return bytes[0] << 8 | bytes[1]; }

static uint32_t read_u32(const uint8_t *bytes) {
  return (uint32_t)read_u16(bytes) << 16 | read_u16(bytes + 2);
}

/* From 0 to 1, by SplitMix64's finaliser. */
static double hash(uint64_t key) {
  key = (key ^ key >> 30) * 0xbf58476d1ce4e5b9;
  key = (key ^ key >> 27) * 0x94d049bb133111eb;
  return ((key ^ key >> 31) >> 11) * 0x1p-53;
}

bool is_ipv6(const Packet *packet) { return packet->data[0] >> 4 == 6; }

/* Read the headers and set the path. False for a packet that belongs to no flow. */
bool route(Packet *packet, long seed) {
  const uint8_t *ip = packet->data;
  bool ipv6 = is_ipv6(packet);
  int protocol = ipv6 ? ip[6] : ip[9], ip_bytes = ipv6 ? IPV6_BYTES : IPV4_BYTES;
  bool tcp = protocol == IPPROTO_TCP;
  if (!tcp && protocol != IPPROTO_UDP) return false;

  const uint8_t *transport = ip + ip_bytes;
  bool reverse =
      ipv6 ? ip[IPV6_TELLTALE_AT] == IPV6_RECEIVER : ip[IPV4_TELLTALE_AT] == IPV4_RECEIVER;
  int transport_bytes = tcp ? 4 * (transport[TCP_DATA_OFFSET_AT] >> 4) : UDP_BYTES;
  packet->server_port = read_u16(reverse ? transport : transport + 2);
  packet->hash = hash((uint64_t)seed << 32 | read_u32(transport)); /* both ports */
  packet->payload_bytes = packet->bytes - ip_bytes - transport_bytes;
  packet->sequence = read_u32(transport + (tcp ? TCP_SEQUENCE_AT : RTP_TIMESTAMP_AT));

  Route *r = current_route(packet->server_port, reverse, packet->sent_s);
  if (!r) return false;
  packet->captured = r->captured, packet->reverse = reverse;
  packet->path = &r->paths[r->turn];
  r->turn = (r->turn + 1) % r->path_count;
  return true;
}
