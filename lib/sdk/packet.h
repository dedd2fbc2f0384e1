// What eBPF programs and plug-ins see of a packet, and what they may answer. This is C, and needs no C
// library.
#pragma once

typedef __UINT8_TYPE__ weir_u8;
typedef __UINT16_TYPE__ weir_u16;
typedef __UINT32_TYPE__ weir_u32;
typedef __UINT64_TYPE__ weir_u64;

// The offset of a header that the packet lacks.
#define WEIR_ABSENT 0xffff

// Numbers are in host byte order.
struct weir_packet {
  const weir_u8* data;   // the Ethernet frame, which is read-only
  weir_u32 length;       // how many bytes may be read there
  weir_u32 wire_length;  // larger only in a capture that was cut to a snap length

  // Offsets into `data`.
  weir_u16 network;    // the IP header, also in PPPoE or MPLS; without one, behind any VLAN tags
  weir_u16 transport;  // behind IP options and extension headers; absent in later fragments and without IP
  weir_u16 payload;    // behind a TCP, UDP, SCTP or ICMP header; otherwise absent

  weir_u16 src_port;  // of TCP, UDP or SCTP; otherwise 0
  weir_u16 dst_port;
  weir_u16 queue;
  weir_u8 in_port;      // its place in the rule file's `ports`, from 0
  weir_u8 ip_version;   // 4, 6, or 0 without IP
  weir_u8 ip_proto;     // behind any extension headers; 0 without IP
  weir_u8 is_fragment;  // 1 for the first fragment too
};

// Any other number counts as WEIR_ABORTED.
enum weir_result {
  WEIR_NO_MATCH = 0,
  WEIR_MATCH = 1,  // the rule's actions and verdict apply
  // With these the rule counts the packet, but its actions and verdict do not apply.
  WEIR_DROP = 2,
  WEIR_PASS = 3,
  WEIR_TX = 4,
  WEIR_ABORTED = 5
};
