#include "bench/pipeline/veth_peer.h"

#include <fmt/core.h>

#include <fstream>

#include "weir/base/error.h"

namespace weir::bench {

void defer_interrupts() {
  for (const std::string_view iface : {"wan", "lan"}) {
    for (const auto& [name, value] :
         {std::pair("napi_defer_hard_irqs", 2), std::pair("gro_flush_timeout", 200000)}) {
      if (!(std::ofstream(fmt::format("/sys/class/net/{}/{}", iface, name)) << value << std::flush))
        throw_errno(fmt::format("setting {}", name));
    }
  }
}

uint64_t number_after(const std::string& text, std::string_view mark) {
  const size_t at = text.find(mark);
  if (at == std::string::npos) throw Error(fmt::format("found no {} among the counters", mark));
  return std::stoull(text.substr(at + mark.size(), 20));
}

}  // namespace weir::bench
