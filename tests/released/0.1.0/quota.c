#include <weir/sdk/bpf.h>

WEIR_HASH_MAP(allowance, struct weir_ipv4, weir_u64, 16);

WEIR_PROGRAM int quota(const struct weir_packet* packet) {
  if (packet->ip_version != 4) return WEIR_NO_MATCH;
  return weir_map_lookup(&allowance, packet->data + packet->network + 12) ? WEIR_MATCH : WEIR_NO_MATCH;
}
