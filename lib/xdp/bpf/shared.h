// What the XDP program and its loader share. It is C, so it repeats the flow key of packet/key.h;
// match_compiler.cpp asserts that the two agree.
#pragma once

#include <linux/types.h>

enum weir_word {
  WEIR_WORD_TAG,
  WEIR_WORD_PORTS,
  WEIR_WORD_SRC,  // the words of an IPv6 address lie two apart
  WEIR_WORD_DST,
  WEIR_WORD_IP = 10,
  WEIR_WORD_TRANSPORT,
  WEIR_WORD_LINK,
  WEIR_WORD_VLANS,
  WEIR_WORD_MPLS,
  WEIR_WORD_DST_MAC,
  WEIR_WORD_SRC_MAC,
  WEIR_WORD_MAC_TAILS,
  WEIR_WORD_IN_PORT,
  WEIR_WORD_LENGTH,
  WEIR_WORD_IP_MORE,
  WEIR_WORD_MARK,  // this and the next stay zero, since XDP runs no action that sets them
  WEIR_WORD_TUNNEL_KEY,
  WEIR_WORD_NOTES,
  WEIR_WORDS
};

#define WEIR_TAG_FRAGMENT (1U << 8)
#define WEIR_TAG_FIRST_FRAGMENT (1U << 9)
#define WEIR_TAG_IP (1U << 10)
#define WEIR_TAG_IPV6 (1U << 11)
#define WEIR_TAG_PORTS (1U << 12)
#define WEIR_TAG_TCP (1U << 13)
#define WEIR_TAG_ICMP (1U << 14)
#define WEIR_TAG_ARP (1U << 15)
#define WEIR_IP_LABEL 0xfffffU
#define WEIR_IP_DONT_FRAGMENT (1U << 20)
#define WEIR_IP_LAST_FRAGMENT (1U << 21)
#define WEIR_LINK_HAS_TYPE (1U << 16)
#define WEIR_LINK_VLAN (1U << 17)
#define WEIR_LINK_INNER_VLAN (1U << 18)
#define WEIR_LINK_MPLS (1U << 19)
#define WEIR_LINK_PPPOE (1U << 20)
#define WEIR_LINK_TAG_KIND_SHIFT 21

#define WEIR_MAX_LABELS 16
#define WEIR_MAX_EXTENSION_HEADERS 8
#define WEIR_MAX_QUEUES 256

// A match is a graph of tests on the key. Each leads to a test with a lower number, or to one of two ends.
#define WEIR_NOT_MET 0
#define WEIR_MET 1
#define WEIR_MAX_TESTS 32768

// Holds if (key[word] & mask) lies in low .. low + span.
struct weir_test {
  __u32 word;
  __u32 mask;
  __u32 low;
  __u32 span;
  __u16 if_true;
  __u16 if_false;
};

#define WEIR_SCREEN_SHIFT 3

struct weir_host_table {
  // A screen: a whole UDP (0) or TCP (1) packet can meet a match only if its destination port, or the first
  // 16 bits of its source, find a byte here that is not zero.
  __u8 ports[2][65536 >> WEIR_SCREEN_SHIFT];
  __u8 sources[65536 >> WEIR_SCREEN_SHIFT];
  __u32 start;
  struct weir_test tests[WEIR_MAX_TESTS];
};

enum weir_counter {
  WEIR_COUNT_HOST,
  WEIR_COUNT_UNFILTERED,
  WEIR_COUNT_HELD_PASSED,  // in place of a worker
  WEIR_COUNT_HELD_DROPPED,
  WEIR_COUNTERS
};

// What becomes of a queue's packets that no worker takes: one of these, as in OnExit, and perhaps the flag.
enum weir_on_exit { WEIR_EXIT_OPEN, WEIR_EXIT_CLOSED, WEIR_EXIT_KEEP, WEIR_EXIT_HOLD };
#define WEIR_QUEUE_HUNG 0x100
#define WEIR_QUEUE_STANDBY 0x200

struct weir_traffic {
  __u64 packets;
  __u64 bytes;
};
