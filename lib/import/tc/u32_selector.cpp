// What follows `match` or `sample`: tc packs each selector into aligned 32-bit words.
#include "weir/import/tc/filter.h"

namespace weir::tc {
namespace {

using u32::Origin;

struct Spot {
  int at = 0;
  Origin origin = Origin::Network;
};

// A selector that is just a value and a mask at a known spot.
struct NamedField {
  std::string_view header;
  std::string_view name;
  unsigned size;
  Spot spot;
};
constexpr NamedField kNamedFields[] = {
    {"ip", "tos", 1, {1}},
    {"ip", "dsfield", 1, {1}},
    {"ip", "precedence", 1, {1}},
    {"ip", "ihl", 1, {0}},
    {"ip", "protocol", 1, {9}},
    {"ip", "sport", 2, {20}},
    {"ip", "dport", 2, {22}},
    {"ip", "icmp_type", 1, {20}},
    {"ip", "icmp_code", 1, {21}},
    {"ip6", "protocol", 1, {6}},
    {"ip6", "flowlabel", 4, {0}},
    {"ip6", "sport", 2, {40}},
    {"ip6", "dport", 2, {42}},
    {"ip6", "icmp_type", 1, {40}},
    {"ip6", "icmp_code", 1, {41}},
    {"udp", "src", 2, {0, Origin::NextHeader}},
    {"udp", "dst", 2, {2, Origin::NextHeader}},
    {"tcp", "src", 2, {0, Origin::NextHeader}},
    {"tcp", "dst", 2, {2, Origin::NextHeader}},
    {"icmp", "type", 1, {0, Origin::NextHeader}},
    {"icmp", "code", 1, {1, Origin::NextHeader}},
};

struct FragmentTest {
  std::string_view name;
  uint32_t value;
  uint32_t mask;
};
constexpr FragmentTest kFragmentTests[] = {
    {"nofrag", 0, 0x3fff}, {"firstfrag", 0x2000, 0x3fff}, {"df", 0x4000, 0x4000}, {"mf", 0x2000, 0x2000}};

class SelectorParser {
 public:
  SelectorParser(Arguments& arguments, std::vector<u32::Key>& keys) : arguments_(arguments), keys_(keys) {}

  void parse() {
    if (arguments_.take("u32")) return value_and_mask(4, {});
    if (arguments_.take("u16")) return value_and_mask(2, {});
    if (arguments_.take("u8")) return value_and_mask(1, {});
    for (const std::string_view header : {"ip", "ip6", "udp", "tcp", "icmp", "ether"}) {
      if (arguments_.take(header)) return field_of(header);
    }
    arguments_.refuse_next("a u32 selector");
  }

 private:
  void field_of(std::string_view header) {
    for (const NamedField& field : kNamedFields) {
      const bool may_be_short = field.name == "dsfield" || field.name == "precedence";
      if (field.header == header &&
          (may_be_short ? arguments_.take(field.name) : arguments_.take_exact(field.name)))
        return value_and_mask(field.size, field.spot);
    }
    for (const FragmentTest& test : kFragmentTests) {
      if (header == "ip" && arguments_.take_exact(test.name)) return pack({4}, test.value, test.mask);
    }
    if (header == "ip6" && arguments_.take_exact("priority")) {
      const uint32_t value = arguments_.number("a value", Base::AsInC, 0xff);
      return pack({0}, value << 20, arguments_.number("a mask", Base::Hex, 0xff) << 20);
    }
    const bool source = arguments_.take_exact("src");
    if (header == "icmp" || (!source && !arguments_.take_exact("dst")))
      arguments_.refuse_next("a u32 selector");
    if (header == "ether") return mac_address({source ? -8 : -14});
    header == "ip" ? address(false, {source ? 12 : 16}) : address(true, {source ? 8 : 24});
  }

  void value_and_mask(unsigned size, Spot spot) {
    const uint32_t most = ~0U >> (32 - 8 * size);
    const uint32_t value = arguments_.number("a value", Base::AsInC, most);
    const uint32_t mask = arguments_.number("a mask", Base::Hex, most);
    spot = moved(spot);
    if (size == 4) return pack(spot, value, mask);
    if (size == 2 && spot.at % 2 != 0)
      arguments_.warn("tc reads 16 bits at an odd offset from the end of that word");
    pack_part(spot, size, value, mask);
  }

  void address(bool ipv6, Spot spot) {
    const Prefix prefix = arguments_.prefix(ipv6);
    spot = moved(spot);
    for (int shift = ipv6 ? 96 : 0; shift >= 0; shift -= 32, spot.at += 4) {
      const auto mask = static_cast<uint32_t>(prefix.mask >> shift);
      if (mask != 0 || !ipv6) pack(spot, static_cast<uint32_t>(prefix.address >> shift), mask);
    }
  }

  void mac_address(Spot spot) {
    const uint64_t address = arguments_.to_mac(arguments_.next("a MAC address"));
    spot = moved(spot);
    for (int shift = 40; shift >= 0; shift -= 8, ++spot.at) pack_part(spot, 1, address >> shift & 0xff, 0xff);
  }

  Spot moved(Spot spot) {
    constexpr std::string_view kNextHeader = "nexthdr+";
    if (!arguments_.take_exact("at")) return spot;
    if (arguments_.take(kNextHeader)) return {arguments_.offset(), Origin::NextHeader};
    const std::string_view text = arguments_.next("an offset");
    if (!text.starts_with(kNextHeader)) return {arguments_.to_offset(text), spot.origin};
    return {arguments_.to_offset(text.substr(kNextHeader.size())), Origin::NextHeader};
  }

  void pack_part(Spot spot, unsigned size, uint32_t value, uint32_t mask) {
    const unsigned within = spot.at & 3;
    const unsigned shift = size == 1 ? 24 - 8 * within : within == 0 ? 16 : 0;
    pack({spot.at & ~3, spot.origin}, value << shift, mask << shift);
  }

  void pack(Spot spot, uint32_t value, uint32_t mask) {
    if (spot.at % 4 != 0) arguments_.fail("tc takes 32 bits only at an offset that is a multiple of four");
    const u32::Key key{{spot.origin, 4, static_cast<int16_t>(spot.at)}, value & mask, mask};
    for (u32::Key& earlier : keys_) {
      if (earlier.place != key.place) continue;
      if (u32::contradict(earlier, key))
        arguments_.fail("this match contradicts an earlier one, so tc refuses it");
      earlier.value |= key.value;
      earlier.mask |= key.mask;
      return;
    }
    if (keys_.size() == u32::kMaxKeys) arguments_.fail("tc takes at most 128 keys in a filter");
    keys_.push_back(key);
  }

  Arguments& arguments_;
  std::vector<u32::Key>& keys_;
};

}  // namespace

void parse_selector(Arguments& arguments, std::vector<u32::Key>& keys) {
  SelectorParser(arguments, keys).parse();
}

}  // namespace weir::tc
