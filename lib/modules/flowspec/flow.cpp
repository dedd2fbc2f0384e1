#include "weir/modules/flowspec/flow.h"

#include <fmt/core.h>

#include "weir/base/error.h"

namespace weir::flowspec {
namespace {

ByteView take_bytes(ByteView& rest, size_t size) {
  if (rest.size() < size) throw InputError("it ends inside a component");
  const ByteView taken = rest.substr(0, size);
  rest.remove_prefix(size);
  return taken;
}

FieldValue take_number(ByteView& rest, size_t size) {
  FieldValue value = 0;
  for (const char byte : take_bytes(rest, size)) value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

void read_prefix(ByteView& rest, bool ipv6, Component& prefix) {
  const unsigned bits = ipv6 ? 128 : 32;
  prefix.length = take_number(rest, 1);
  prefix.offset = ipv6 ? take_number(rest, 1) : 0;
  if (prefix.length > bits) throw InputError("a prefix is longer than an address");
  if (prefix.offset != 0 && prefix.offset >= prefix.length)
    throw InputError("a prefix's offset is not below its length");
  const unsigned compared = prefix.length - prefix.offset;
  if (compared == 0) return;
  const unsigned size = (compared + 7) / 8;
  prefix.address = take_number(rest, size) >> (8 * size - compared) << (bits - prefix.length);
  prefix.mask = low_bits(compared) << (bits - prefix.length);
}

void read_operations(ByteView& rest, bool ipv6, Component& component) {
  using enum ComponentType;
  const ComponentType type = component.type;
  const unsigned widest = type == Dscp || type == Fragment ? 1 : type == TcpFlags ? 2 : 8;
  const uint64_t meant = type == Dscp ? 0x3f : type == Fragment ? (ipv6 ? 0x0e : 0x0f) : UINT64_MAX;
  const ByteView start = rest;
  for (uint8_t bits = 0; (bits & op::kEnd) == 0;) {
    bits = take_number(rest, 1);
    const unsigned size = 1U << (bits >> op::kSizeShift & 3);
    if (size > widest) throw InputError("a value is wider than its component allows");
    const uint8_t known = (component.operations.empty() ? 0 : op::kAnd) | (component.is_bitmask() ? 3 : 7);
    component.operations.push_back(
        {static_cast<uint8_t>(bits & known), static_cast<uint64_t>(take_number(rest, size)) & meant});
  }
  component.encoded = start.substr(0, start.size() - rest.size());
}

bool compares(Operation operation, uint64_t data) {
  return (operation.bits & (data < operation.value   ? op::kLess
                            : data > operation.value ? op::kGreater
                                                     : op::kEqual)) != 0;
}

bool tests_bits(Operation operation, uint64_t data) {
  const uint64_t common = data & operation.value;
  return ((operation.bits & op::kAll) != 0 ? common == operation.value : common != 0) !=
         ((operation.bits & op::kNot) != 0);
}

void append_order(Bytes& key, const Component& component, bool ipv6) {
  key += static_cast<char>(component.type);
  // A list marks its own end, so none is the start of another, and the rule on lengths never applies.
  key += component.encoded;
  if (!component.is_prefix()) return;
  // By their last addresses, a prefix comes before those that hold it and those above it.
  const unsigned bits = ipv6 ? 128 : 32;
  const FieldValue last = component.address | low_bits(bits - component.length);
  key += static_cast<char>(component.offset);
  for (unsigned left = bits; left != 0; left -= 8) key += static_cast<char>(last >> (left - 8));
  key += static_cast<char>(bits - component.length);
}

}  // namespace

// AND binds more tightly than OR.
bool Component::holds(uint64_t data) const {
  bool so_far = false;
  for (const Operation& operation : operations) {
    const bool joined = (operation.bits & op::kAnd) != 0;
    if (so_far && !joined) return true;
    if (so_far || !joined) so_far = is_bitmask() ? tests_bits(operation, data) : compares(operation, data);
  }
  return so_far;
}

Flow::Flow(ByteView nlri) : ipv6(afi_of(nlri) == Afi::Ipv6) {
  const ComponentType last_known = ipv6 ? ComponentType::FlowLabel : ComponentType::Fragment;
  for (ByteView rest = nlri.substr(1); !rest.empty();) {
    const auto type = static_cast<ComponentType>(take_number(rest, 1));
    if (type < ComponentType::Destination || type > last_known)
      throw InputError(fmt::format("the component type {} is unknown", static_cast<unsigned>(type)));
    if (!components.empty() && type <= components.back().type)
      throw InputError("its components are out of order");
    Component& component = components.emplace_back(Component{.type = type});
    component.is_prefix() ? read_prefix(rest, ipv6, component) : read_operations(rest, ipv6, component);
  }
  if (components.empty()) throw InputError("it has no component");
}

const Component* Flow::find(ComponentType type) const {
  for (const Component& component : components) {
    if (component.type == type) return &component;
  }
  return nullptr;
}

Bytes order_key(ByteView nlri) {
  constexpr char kBehindEveryType = '\xff';
  Bytes key;
  try {
    const Flow flow(nlri);
    key += nlri.front();
    for (const Component& component : flow.components) append_order(key, component, flow.ipv6);
  } catch (const InputError&) {
    key.clear();
  }
  // Routes that differ only in padding are distinct to the peer.
  return key.append(1, kBehindEveryType).append(nlri);
}

}  // namespace weir::flowspec
