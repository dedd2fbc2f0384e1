#pragma once

#include <memory>
#include <span>
#include <string>

#include "weir/cls/sets/ranges.h"

struct bpf_object;

namespace weir::bench {

// xdp-filter's own program at its best: the build that looks only at IP addresses, with no dispatcher before
// it, and with tables at most half full. It is loaded, and neither attached nor pinned.
class XdpFilter {
 public:
  // The object file that xdp-tools installed, or nothing.
  static std::string find_object();

  // It drops packets that have one of these single addresses in `field`, which is SrcIp or DstIp.
  XdpFilter(const std::string& object, std::span<const sets::AnyRange> addresses, Field field);

  int fd() const;

 private:
  struct Close {
    void operator()(bpf_object* object) const;
  };
  std::unique_ptr<bpf_object, Close> object_;
};

// As in a packet.
Bytes address_bytes(const sets::AnyRange& address);

}  // namespace weir::bench
