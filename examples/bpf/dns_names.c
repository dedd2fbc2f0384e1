// Matches a DNS query over UDP for a name in the map `blocked`, or for one below it, and counts the hits of
// each. Write the names in small letters, without the last dot.
#include <weir/sdk/bpf.h>

enum { kUdp = 17, kHeaderBytes = 12, kLongestLabel = 63, kLongestName = 255, kKeyBytes = 128 };

WEIR_HASH_MAP(blocked, char[kKeyBytes], weir_u64, 65536);

// Copies the name at `at` with dots between its labels. Returns its length, or 0 if it is not well formed.
WEIR_INLINE weir_u64 read_name(const weir_u8* at, const weir_u8* end, char* name) {
  weir_u64 size = 0;
  while (at < end) {
    const weir_u64 label = *at++;
    if (label == 0) return size;
    if (label > kLongestLabel || at + label > end || size + label >= kLongestName) break;
    if (size != 0) name[size++] = '.';
    for (const weir_u8* last = at + label; at < last; ++at)
      name[size++] = *at >= 'A' && *at <= 'Z' ? *at + 32 : *at;
  }
  return 0;
}

WEIR_PROGRAM int dns_names(const struct weir_packet* packet) {
  if (packet->ip_proto != kUdp || packet->dst_port != 53) return WEIR_NO_MATCH;
  const weir_u8* const dns = packet->data + packet->payload;
  const weir_u8* const end = packet->data + packet->length;
  if (dns + kHeaderBytes > end || (dns[2] & 0x80) != 0 || weir_be16(dns + 4) == 0) return WEIR_NO_MATCH;

  // With zeros behind it, each tail of the name is a key as it stands.
  _Alignas(8) char name[kLongestName + 1 + kKeyBytes] = {0};
  const weir_u64 size = read_name(dns + kHeaderBytes, end, name);
  for (weir_u64 tail = 0; tail < size; tail += dns[kHeaderBytes + tail] + 1) {
    weir_u64* const hits = weir_map_lookup(&blocked, name + tail);
    if (hits == 0) continue;
    __sync_fetch_and_add(hits, 1);
    return WEIR_MATCH;
  }
  return WEIR_NO_MATCH;
}
