/* Pending events: a binary heap ordered by time, then by when they were scheduled. */
#include <math.h>
#include <stdlib.h>

#include "linkemu.h"

enum { MAX_EVENTS = 1 << 18 };

static Event heap[MAX_EVENTS];
static int pending;

static bool earlier(Event a, Event b) {
  return a.at_s < b.at_s || (a.at_s == b.at_s && a.order < b.order);
}

void schedule(Event event) {
  static uint64_t scheduled;
  if (pending == MAX_EVENTS) {
    fputs("linkemu: too many packets in flight\n", stderr);
    exit(EXIT_FAILURE);
  }
  event.order = scheduled++;
  int slot = pending++;
  while (slot > 0 && earlier(event, heap[(slot - 1) / 2])) {
    heap[slot] = heap[(slot - 1) / 2];
    slot = (slot - 1) / 2;
  }
  heap[slot] = event;
}

double next_event_s(void) { return pending ? heap[0].at_s : INFINITY; }

Event take_event(void) {
  Event first = heap[0], last = heap[--pending];
  int slot = 0;
  for (int child = 1; child < pending; child = 2 * slot + 1) {
    if (child + 1 < pending && earlier(heap[child + 1], heap[child])) child++;
    if (!earlier(heap[child], last)) break;
    heap[slot] = heap[child];
    slot = child;
  }
  heap[slot] = last;
  return first;
}
