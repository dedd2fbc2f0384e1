#pragma once

#include <utility>

#include "weir/cls/engine/pattern.h"
#include "weir/packet/match.h"

namespace weir::flower {

// Controllers send IPv4 five-tuples by the million, so these are lowered straight from their bytes. False for
// any other match, which leaves `pattern` unchanged.
[[gnu::always_inline]] inline bool lower_five_tuple(ByteView match, engine::Pattern& pattern) {
  using Form = Term::Form;
  const char* at = match.data();
  const char* const end = at + match.size();
  // Steps over the next term if it is of this kind, and returns its operands.
  const auto take = [&](Field field, Form form, ptrdiff_t size) -> const char* {
    if (end - at < 2 + size ||
        load_be16(at) != (static_cast<unsigned>(field) << 8 | static_cast<unsigned>(form)))
      return nullptr;
    return std::exchange(at, at + 2 + size) + 2;
  };

  uint32_t tag_value = 0;
  uint32_t tag_mask = 0;
  uint32_t address[2] = {};
  uint32_t address_mask[2] = {};
  for (const unsigned side : {0, 1}) {
    const Field field = side == 0 ? Field::SrcIp : Field::DstIp;
    const char* operands = take(field, Form::Exact, 4);
    if (operands != nullptr) {
      address_mask[side] = ~0U;
    } else if (operands = take(field, Form::Masked, 8); operands != nullptr) {
      address_mask[side] = load_be32(operands + 4);
    } else {
      continue;
    }
    address[side] = load_be32(operands) & address_mask[side];
    tag_value = tag::kIp;
    tag_mask = tag::kIp | tag::kIpv6;
  }
  if (const char* protocol = take(Field::IpProto, Form::Exact, 1)) {
    tag_value |= tag::kIp | static_cast<uint8_t>(*protocol);
    tag_mask |= tag::kIp | tag::kProtocol;
  }
  uint16_t low[2] = {0, 0};
  uint16_t high[2] = {0xffff, 0xffff};
  for (const unsigned side : {0, 1}) {
    const Field field = side == 0 ? Field::SrcPort : Field::DstPort;
    if (const char* port = take(field, Form::Exact, 2)) {
      low[side] = high[side] = load_be16(port);
    } else if (const char* range = take(field, Form::Range, 4)) {
      low[side] = load_be16(range);
      high[side] = load_be16(range + 2);
    } else {
      continue;
    }
    tag_value |= tag::kPorts;
    tag_mask |= tag::kPorts;
  }
  if (at != end) return false;

  pattern.require(kWordTag, tag_value, tag_mask);
  pattern.require(kWordSrc0, address[0], address_mask[0]);
  pattern.require(kWordDst0, address[1], address_mask[1]);
  pattern.require_range(16, low[0], high[0]);
  pattern.require_range(0, low[1], high[1]);
  return true;
}

}  // namespace weir::flower
