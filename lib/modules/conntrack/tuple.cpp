#include "weir/modules/conntrack/tuple.h"

#include <fmt/core.h>

#include "weir/packet/address_text.h"
#include "weir/packet/term_text.h"
#include "weir/telemetry/report.h"

namespace weir::conntrack {
namespace {

std::string print_end(const Tuple& tuple, Side side) {
  std::string address = print_address(tuple, side);
  if (!tuple.has_port(side)) return address;
  return fmt::format("{}:{}", tuple.is_ipv6() ? '[' + address + ']' : address, tuple.port(side));
}

}  // namespace

std::string print_address(const Tuple& tuple, Side side) {
  const AddressWords words = tuple.address(side);
  return tuple.is_ipv6() ? print_ipv6(address_number(words, true)) : print_ipv4(words[0]);
}

std::string print_protocol(const Tuple& tuple) {
  return print_term({.field = Field::IpProto, .first = tuple.protocol()});
}

std::string print_tuple(const Tuple& tuple) {
  return print_end(tuple, kSource) + " > " + print_end(tuple, kDestination);
}

Report tuple_report(const Tuple& tuple) {
  const auto port = [&](Side side) {
    return tuple.has_port(side) ? std::optional(tuple.port(side)) : std::nullopt;
  };
  Report out;
  out.add("src_ip", print_address(tuple, kSource));
  out.add("src_port", port(kSource));
  out.add("dst_ip", print_address(tuple, kDestination));
  out.add("dst_port", port(kDestination));
  return out;
}

}  // namespace weir::conntrack
