#include "weir/packet/tcp_mss.h"

#include <netinet/tcp.h>

#include <algorithm>

#include "weir/packet/checksum.h"

namespace weir {

bool lower_mss(uint8_t* tcp, uint32_t readable, uint32_t most) noexcept {
  const uint32_t end = std::min<uint32_t>((tcp[12] >> 4) * 4, readable);
  bool lowered = false;
  // Of several such options some stacks take the last, so all are lowered.
  for (uint32_t at = sizeof(tcphdr); at + TCPOLEN_MAXSEG <= end && tcp[at] != TCPOPT_EOL;) {
    if (tcp[at] == TCPOPT_NOP) {
      ++at;
      continue;
    }
    const uint32_t length = tcp[at + 1];
    if (length < 2) break;
    const auto offered = static_cast<uint16_t>(load_be16(tcp + at + 2));
    if (tcp[at] == TCPOPT_MAXSEG && length == TCPOLEN_MAXSEG && offered > most) {
      // At an odd offset, the two bytes count in the sum the other way round.
      const auto as_summed = [&](uint16_t value) { return at % 2 == 0 ? value : __builtin_bswap16(value); };
      Checksum().change(as_summed(offered), as_summed(most)).update(tcp + 16);
      store_be16(tcp + at + 2, most);
      lowered = true;
    }
    at += length;
  }
  return lowered;
}

}  // namespace weir
