#include "weir/modules/flowspec/receiver/update.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <bitset>
#include <cmath>
#include <utility>

#include "weir/packet/address_text.h"

namespace weir::flowspec {
namespace {

// RFC 7606, section 7, and RFC 8092.
struct AttributeForm {
  attribute::Type type;
  std::string_view name;
  uint8_t flags;
  size_t size;  // 0 if it is checked in another way
  bool is_list = false;
};

constexpr uint8_t kOptionalTransitive = attribute::kOptional | attribute::kTransitive;
constexpr AttributeForm kAttributeForms[] = {
    {attribute::kOrigin, "ORIGIN", attribute::kTransitive, 1},
    {attribute::kAsPath, "AS_PATH", attribute::kTransitive, 0},
    {attribute::kNextHop, "NEXT_HOP", attribute::kTransitive, 4},
    {attribute::kMultiExitDisc, "MULTI_EXIT_DISC", attribute::kOptional, 4},
    {attribute::kLocalPref, "LOCAL_PREF", attribute::kTransitive, 4},
    {attribute::kAtomicAggregate, "ATOMIC_AGGREGATE", attribute::kTransitive, 0},
    {attribute::kAggregator, "AGGREGATOR", kOptionalTransitive, 0},
    {attribute::kCommunities, "COMMUNITIES", kOptionalTransitive, 4, true},
    {attribute::kOriginatorId, "ORIGINATOR_ID", attribute::kOptional, 4},
    {attribute::kClusterList, "CLUSTER_LIST", attribute::kOptional, 4, true},
    {attribute::kExtendedCommunities, "EXTENDED_COMMUNITIES", kOptionalTransitive, 8, true},
    {attribute::kIpv6ExtendedCommunities, "IPV6_EXTENDED_COMMUNITIES", kOptionalTransitive, 20, true},
    {attribute::kLargeCommunities, "LARGE_COMMUNITIES", kOptionalTransitive, 12, true},
};

bool is_sound_as_path(ByteView path, size_t as_size) {
  while (path.size() >= 2) {
    const size_t size = 2 + as_size * static_cast<uint8_t>(path[1]);
    if (path[0] < 1 || path[0] > 4 || size == 2 || size > path.size()) return false;
    path.remove_prefix(size);
  }
  return path.empty();
}

void check_prefixes(ByteView bytes, unsigned bits, Fault fault) {
  for (FieldReader in(bytes, fault); !in.empty();) {
    const uint32_t length = in.number(1);
    if (length > bits) throw BgpError(fault, "a prefix is longer than an address");
    in.bytes((length + 7) / 8);
  }
}

// Of actions that interfere, the lowest wins, so that the order of the communities does not matter.
template <class Value>
void keep_lowest(std::optional<Value>& kept, Value value) {
  kept = std::min(kept.value_or(value), value);
}

class UpdateReader {
 public:
  explicit UpdateReader(bool four_byte_as) : as_size_(four_byte_as ? 4 : 2) {}

  Update read(ByteView body) {
    FieldReader in(body, Fault::BadAttributeList);
    const ByteView withdrawn = in.bytes(in.number(2));
    const ByteView attributes = in.bytes(in.number(2));
    check_prefixes(withdrawn, 32, Fault::BadNetworkField);
    check_prefixes(in.rest(), 32, Fault::BadNetworkField);
    reaches_ = !in.empty();
    read_attributes(attributes);
    if (reaches_ && !(seen_[attribute::kOrigin] && seen_[attribute::kAsPath]))
      withdraw_for("ORIGIN or AS_PATH is missing");
    if (seen_.count() != 1 || !withdrawn.empty() || reaches_) update_.end_of_rib.reset();
    if (!withdraws_) return std::move(update_);

    // The damage may hide the routes (section 5.2).
    if (!reaches_) throw BgpError(Fault::BadAttributeList, update_.damage + ", and no route can be found");
    for (Nlri& nlri : std::exchange(update_.announced, {})) update_.withdrawn.push_back(std::move(nlri));
    return std::move(update_);
  }

 private:
  void withdraw_for(std::string damage) {
    if (!std::exchange(withdraws_, true)) update_.damage = std::move(damage);
  }

  void read_attributes(ByteView rest) {
    while (!rest.empty()) {
      const auto flags = static_cast<uint8_t>(rest[0]);
      const size_t header = (flags & attribute::kLongLength) != 0 ? 4 : 3;
      if (rest.size() < header) return withdraw_for("the attributes end inside a header");
      const auto type = static_cast<uint8_t>(rest[1]);
      const size_t size = header == 4 ? load_be16(&rest[2]) : static_cast<uint8_t>(rest[2]);
      const bool holds_routes = type == attribute::kMpReach || type == attribute::kMpUnreach;
      if (holds_routes && (seen_[type] || header + size > rest.size()))
        throw BgpError(Fault::BadAttributeList, "MP_REACH_NLRI or MP_UNREACH_NLRI is repeated or cut off");
      if (header + size > rest.size()) return withdraw_for("an attribute is longer than all of them");
      const ByteView whole = rest.substr(0, header + size);
      rest.remove_prefix(whole.size());
      if (seen_[type]) continue;
      seen_[type] = true;
      if (!holds_routes) {
        read_attribute(flags, type, whole.substr(header), whole);
      } else if ((flags & kOptionalTransitive) == attribute::kOptional) {
        read_routes(type == attribute::kMpReach, whole.substr(header));
      } else {
        throw BgpError(Fault::BadAttributeFlags, "MP_REACH_NLRI or MP_UNREACH_NLRI has the wrong flags",
                       whole);
      }
    }
  }

  void read_attribute(uint8_t flags, uint8_t type, ByteView value, ByteView whole) {
    const auto* const form =
        std::ranges::find_if(kAttributeForms, [&](const AttributeForm& known) { return known.type == type; });
    if (form == std::end(kAttributeForms)) {
      if ((flags & attribute::kOptional) != 0) return;
      throw BgpError(Fault::UnknownWellKnown, fmt::format("the well-known attribute {} is unknown", type),
                     whole);
    }
    if ((flags & kOptionalTransitive) != form->flags)
      return withdraw_for(fmt::format("{} has the wrong flags", form->name));
    if (!is_sound(*form, value)) {
      const std::string damage = fmt::format("{} is malformed", form->name);
      if (type != attribute::kAtomicAggregate && type != attribute::kAggregator) return withdraw_for(damage);
      if (!withdraws_) update_.damage = damage + ", and is discarded";
      return;
    }
    if (type != attribute::kExtendedCommunities && type != attribute::kIpv6ExtendedCommunities) return;
    for (; !value.empty(); value.remove_prefix(form->size))
      type == attribute::kExtendedCommunities ? read_community(value.data())
                                              : read_ipv6_community(value.data());
  }

  bool is_sound(const AttributeForm& form, ByteView value) const {
    switch (form.type) {
      case attribute::kOrigin:
        return value.size() == 1 && static_cast<uint8_t>(value[0]) <= 2;
      case attribute::kAsPath:
        return is_sound_as_path(value, as_size_);
      case attribute::kAggregator:
        return value.size() == as_size_ + 4;
      default:
        return form.is_list ? !value.empty() && value.size() % form.size == 0 : value.size() == form.size;
    }
  }

  void read_routes(bool reach, ByteView value) {
    FieldReader in(value, Fault::BadOptionalAttribute);
    const uint32_t afi = in.number(2);
    const std::optional<Family> family = make_family(afi, in.number(1));
    if (reach) in.bytes(in.number(1) + 1);  // the next hop, and a reserved byte
    reaches_ = reaches_ || (reach && !in.empty());
    if (!family || family->safi != Safi::Flow) return;
    if (!reach && in.empty()) update_.end_of_rib = family->afi;
    while (!in.empty()) {
      size_t size = in.number(1);
      if (size >= 0xf0) size = (size & 0xf) << 8 | in.number(1);
      (reach ? update_.announced : update_.withdrawn).push_back(make_nlri(family->afi, in.bytes(size)));
    }
  }

  void read_community(const char* bytes) {
    Actions& actions = update_.actions;
    const auto last = static_cast<uint8_t>(bytes[7]);
    switch (load_be16(bytes)) {
      case 0x8006:
        return read_rate(bytes, actions.bytes_per_second);
      case 0x800c:
        return read_rate(bytes, actions.packets_per_second);
      case 0x8007:
        actions.sample |= (last & 2) != 0;
        actions.go_on |= (last & 1) != 0;
        return;
      case 0x8009:
        return keep_lowest<uint8_t>(actions.dscp, last & 0x3f);
      case 0x8008:
        return redirect(fmt::format("{}:{}", load_be16(bytes + 2), load_be32(bytes + 4)));
      case 0x8108:
        return redirect(fmt::format("{}:{}", print_ipv4(load_be32(bytes + 2)), load_be16(bytes + 6)));
      case 0x8208:
        return redirect(fmt::format("{}:{}", load_be32(bytes + 2), load_be16(bytes + 6)));
      // Those of the drafts on redirecting to an address. Ignoring them would turn the route into an
      // exception.
      case 0x0800:
      case 0x010c:
        return redirect(Actions::kToNextHop);
      default:
        return;
    }
  }

  void read_ipv6_community(const char* bytes) {
    if (load_be16(bytes) == 0x000c) redirect(Actions::kToNextHop);
    if (load_be16(bytes) != 0x000d) return;
    FieldValue address = 0;
    for (size_t at = 2; at < 18; at += 4) address = address << 32 | load_be32(bytes + at);
    redirect(fmt::format("[{}]:{}", print_ipv6(address), load_be16(bytes + 18)));
  }

  void read_rate(const char* bytes, std::optional<float>& kept) {
    const auto rate = std::bit_cast<float>(load_be32(bytes + 4));
    std::isnan(rate) ? withdraw_for("a rate is not a number") : keep_lowest(kept, std::max(0.0F, rate));
  }

  void redirect(std::string_view target) {
    std::string& kept = update_.actions.redirect;
    if (kept.empty() || target < kept) kept = target;
  }

  const size_t as_size_;
  Update update_;
  std::bitset<256> seen_;
  bool reaches_ = false;  // it announces routes of any family
  bool withdraws_ = false;
};

}  // namespace

Update read_update(ByteView body, bool four_byte_as) { return UpdateReader(four_byte_as).read(body); }

}  // namespace weir::flowspec
