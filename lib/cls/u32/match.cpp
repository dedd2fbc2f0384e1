#include "weir/cls/u32/match.h"

#include <algorithm>
#include <bit>

#include "weir/base/error.h"
#include "weir/base/text.h"
#include "weir/packet/ether.h"

namespace weir::u32 {
namespace {

constexpr unsigned kEncodingVersion = 1;

enum Flag : uint8_t {
  kTagged = 1,
  kUntagged = 2,
  kBucket = 4,
  kLink = 8,
  kHashKey = 16,
  kOffset = 32,
  kEats = 64,
  kHasVerdict = 128,
};

void put_number(Bytes& out, uint32_t value, unsigned size) {
  while (size-- > 0) out += static_cast<char>(value >> 8 * size);
}

void put_name(Bytes& out, std::string_view name) {
  put_number(out, name.size(), 1);
  out += name;
}

void put_place(Bytes& out, Place place) {
  put_number(out, static_cast<uint32_t>(place.origin), 1);
  put_number(out, place.size, 1);
  put_number(out, static_cast<uint16_t>(place.at), 2);
}

void put_link(Bytes& out, const Link& link) {
  if (link.hash_key) {
    put_place(out, link.hash_key->place);
    put_number(out, link.hash_key->mask, 4);
    put_number(out, link.hash_key->divisor - 1, 1);
  }
  if (link.offset) {
    put_number(out, static_cast<uint16_t>(link.offset->at), 2);
    put_number(out, link.offset->mask, 2);
    put_number(out, link.offset->shift, 1);
    put_number(out, link.offset->plus, 2);
  }
}

void require_sound(bool sound) {
  if (!sound) throw InputError("the u32 match is damaged");
}

class MatchReader {
 public:
  explicit MatchReader(ByteView bytes) : rest_(bytes) {}

  bool at_end() const { return rest_.empty(); }

  uint32_t number(size_t size) {
    uint32_t value = 0;
    for (const char byte : take(size)) value = value << 8 | static_cast<uint8_t>(byte);
    return value;
  }

  std::string_view name() {
    const std::string_view text = take(number(1));
    require_sound(is_utf8(text));
    return text;
  }

  Place place() {
    const Place read{static_cast<Origin>(number(1)), static_cast<uint8_t>(number(1)),
                     static_cast<int16_t>(number(2))};
    require_sound(read.origin <= Origin::Ip && std::has_single_bit(read.size) && read.size <= 4 &&
                  (read.origin != Origin::Link || read.at >= 0));
    return read;
  }

  Link link(unsigned flags) {
    Link read{.eats = (flags & kEats) != 0, .has_verdict = (flags & kHasVerdict) != 0};
    if ((flags & kHashKey) != 0) {
      const HashKey key{place(), number(4), number(1) + 1};
      require_sound(key.mask != 0 && key.mask <= key.place.all_bits() && std::has_single_bit(key.divisor));
      read.hash_key = key;
    }
    if ((flags & kOffset) != 0) {
      const Offset offset{static_cast<int16_t>(number(2)), static_cast<uint16_t>(number(2)),
                          static_cast<uint8_t>(number(1)), static_cast<uint16_t>(number(2))};
      require_sound(offset.mask != 0 ? offset.shift < 16 : offset.at == 0 && offset.shift == 0);
      read.offset = offset;
    }
    return read;
  }

 private:
  ByteView take(size_t size) {
    require_sound(size <= rest_.size());
    const ByteView taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  ByteView rest_;
};

}  // namespace

void encode(const Match& match, Bytes& out) {
  unsigned flags = match.bucket ? kBucket : 0;
  if (match.tagged) flags |= *match.tagged ? kTagged : kUntagged;
  if (const auto& link = match.link) {
    flags |= kLink | (link->hash_key ? kHashKey : 0) | (link->offset ? kOffset : 0) |
             (link->eats ? kEats : 0) | (link->has_verdict ? kHasVerdict : 0);
  }
  put_number(out, kEncodingVersion, 1);
  put_number(out, flags, 1);
  put_number(out, match.eth_type, 2);
  put_name(out, match.table);
  if (match.bucket) put_number(out, *match.bucket, 1);
  if (match.link) {
    put_name(out, match.linked_table);
    put_link(out, *match.link);
  }
  for (const Key& key : match.keys) {
    put_place(out, key.place);
    put_number(out, key.value, 4);
    put_number(out, key.mask, 4);
  }
}

void decode(ByteView bytes, Match& match) {
  MatchReader reader(bytes);
  if (reader.number(1) != kEncodingVersion) throw InputError("the u32 match is of an unknown version");
  const unsigned flags = reader.number(1);
  require_sound((~flags & (kTagged | kUntagged)) != 0 && ((flags & kLink) != 0 || flags < kLink));
  match.tagged = (flags & (kTagged | kUntagged)) != 0 ? std::optional((flags & kTagged) != 0) : std::nullopt;
  match.eth_type = reader.number(2);
  require_sound(match.eth_type == 0 || (match.eth_type >= 0x600 && !names_a_tag(match.eth_type)));
  match.table = reader.name();
  match.bucket = (flags & kBucket) != 0 ? std::optional<uint8_t>(reader.number(1)) : std::nullopt;
  match.linked_table = (flags & kLink) != 0 ? reader.name() : "";
  match.link = (flags & kLink) != 0 ? std::optional(reader.link(flags)) : std::nullopt;
  require_sound((!match.bucket || !match.table.empty()) && (!match.link || !match.linked_table.empty()));

  match.keys.clear();
  while (!reader.at_end()) {
    const Key key{reader.place(), reader.number(4), reader.number(4)};
    require_sound(match.keys.size() < kMaxKeys && (key.value & ~key.mask) == 0 &&
                  key.mask <= key.place.all_bits());
    for (const Key& earlier : match.keys) {
      if (contradict(earlier, key)) throw InputError("no packet can match: two keys contradict each other");
    }
    match.keys.push_back(key);
  }
  if (reads_behind_ip_in_other_frames(match))
    throw InputError(
        "no packet can match: only ipv4, ipv6, pppoe and mpls have an `ip`, a `transport` or a `payload`");
}

bool reads_behind_ip_in_other_frames(const Match& match) {
  const uint32_t type = match.eth_type;
  if (type == 0 || type == ether::kIpv4 || type == ether::kIpv6 || type == ether::kPppoe ||
      ether::is_mpls(type))
    return false;
  const auto needs_ip = [](Place place) {
    return place.origin == Origin::Ip || place.origin == Origin::Transport || place.origin == Origin::Payload;
  };
  return (match.link && match.link->hash_key && needs_ip(match.link->hash_key->place)) ||
         std::any_of(match.keys.begin(), match.keys.end(),
                     [&](const Key& key) { return needs_ip(key.place); });
}

bool contradict(const Key& left, const Key& right) {
  // How many bytes before the right key's end the left one ends.
  const int gap = right.place.at + right.place.size - (left.place.at + left.place.size);
  if (left.place.origin != right.place.origin || std::abs(gap) >= 4) return false;
  const unsigned left_shift = 8 * std::max(gap, 0);
  const unsigned right_shift = 8 * std::max(-gap, 0);
  return ((left.value << left_shift ^ right.value << right_shift) & left.mask << left_shift &
          right.mask << right_shift) != 0;
}

}  // namespace weir::u32
