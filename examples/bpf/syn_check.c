// Drops TCP SYNs that flood tools send and operating systems do not: those without a plausible maximum
// segment size, or with options that run past the header. The map `reasons` counts the SYNs by what was
// found.
#include <weir/sdk/bpf.h>

enum { kTcp = 6, kSyn = 0x02, kAck = 0x10, kFixedHeaderBytes = 20, kSmallestMss = 536 };
enum { kEndOfOptions, kNoOperation, kMss };
enum reason { kGood, kNoMss, kSmallMss, kBadOptions, kReasons };

WEIR_ARRAY_MAP(reasons, weir_u64, kReasons);

WEIR_INLINE enum reason judge_options(const weir_u8* option, const weir_u8* end) {
  enum reason reason = kNoMss;
  while (option < end && option[0] != kEndOfOptions) {
    if (option[0] == kNoOperation) {
      ++option;
      continue;
    }
    if (option + 2 > end || option[1] < 2 || option + option[1] > end) return kBadOptions;
    if (option[0] == kMss && option[1] == 4)
      reason = weir_be16(option + 2) < kSmallestMss ? kSmallMss : kGood;
    option += option[1];
  }
  return reason;
}

WEIR_PROGRAM int syn_check(const struct weir_packet* packet) {
  if (packet->ip_proto != kTcp || packet->payload == WEIR_ABSENT || packet->payload > packet->length)
    return WEIR_NO_MATCH;
  const weir_u8* const tcp = packet->data + packet->transport;
  if ((tcp[13] & (kSyn | kAck)) != kSyn) return WEIR_NO_MATCH;

  const weir_u32 reason = judge_options(tcp + kFixedHeaderBytes, packet->data + packet->payload);
  weir_u64* const count = weir_map_lookup(&reasons, &reason);
  if (count != 0) __sync_fetch_and_add(count, 1);
  return reason == kGood ? WEIR_NO_MATCH : WEIR_DROP;
}
