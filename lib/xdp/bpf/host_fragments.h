// A `host` entry with a port matches only a datagram's first fragment. No worker sees that one, so the later
// ones must follow it here.
#pragma once

#include "frame.h"

#define HOST_DATAGRAM_NANOSECONDS 3000000000ULL

struct datagram {
  __u32 addresses[8];
  __u16 id;
  __u8 port;
  __u8 protocol;  // of IPv4 only, since later fragments of IPv6 may name another
};

// When each first fragment came.
struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __type(key, struct datagram);
  __type(value, __u64);
  __uint(max_entries, 8192);
} weir_datagrams SEC(".maps");

// Whether a fragment is for the host, where `matches` says whether it meets an entry itself.
__noinline int weir_host_fragment(const struct frame* frame, int matches) {
  if (!frame) return matches;
  const __u32 tag = frame->word[WEIR_WORD_TAG];
  struct datagram datagram = {.id = frame->fragment_id,
                              .port = frame->word[WEIR_WORD_IN_PORT],
                              .protocol = tag & WEIR_TAG_IPV6 ? 0 : tag};
  for (int i = 0; i < 8; ++i) datagram.addresses[i] = frame->word[WEIR_WORD_SRC + i];
  const __u64 now = bpf_ktime_get_coarse_ns();
  const __u64* since = bpf_map_lookup_elem(&weir_datagrams, &datagram);
  if (!(tag & WEIR_TAG_FIRST_FRAGMENT)) return matches || (since && now < *since + HOST_DATAGRAM_NANOSECONDS);
  if (matches) {
    bpf_map_update_elem(&weir_datagrams, &datagram, &now, BPF_ANY);
  } else if (since) {
    bpf_map_delete_elem(&weir_datagrams, &datagram);  // its id has been used again
  }
  return matches;
}
