#include "tests/modules/flowspec/rig/model.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <bitset>
#include <map>

namespace weir::test {
namespace {

enum : unsigned {
  kDst = 1,
  kSrc,
  kProto,
  kPort,
  kDport,
  kSport,
  kIcmpType,
  kIcmpCode,
  kFlags,
  kLength,
  kDscp,
  kFragment,
  kLabel
};
constexpr unsigned kAndBit = 0x40;

Bytes packed_bits(std::string bits) {
  bits.resize((bits.size() + 7) / 8 * 8, '0');
  Bytes bytes;
  for (size_t at = 0; at < bits.size(); at += 8)
    bytes += static_cast<char>(std::stoi(bits.substr(at, 8), nullptr, 2));
  return bytes;
}

std::string address_of_bits(std::string bits, bool ipv6) {
  bits.resize(128, '0');
  char text[INET6_ADDRSTRLEN];
  return inet_ntop(ipv6 ? AF_INET6 : AF_INET, packed_bits(bits).data(), text, sizeof text);
}

std::string hex_of(ByteView bytes) {
  std::string text;
  for (const char byte : bytes) text += fmt::format("{:02x}", static_cast<uint8_t>(byte));
  return text;
}

// Section 4.2.1: an OR of ANDs.
bool pairs_hold(const ModelRoute::Component& component, uint64_t data) {
  std::vector<bool> conjunctions;
  for (const auto& [op, value, size] : component.pairs) {
    bool result = ((op & 4) != 0 && data < value) || ((op & 2) != 0 && data > value) ||
                  ((op & 1) != 0 && data == value);
    if (component.type == kFlags || component.type == kFragment) {
      result = (op & 1) != 0 ? (data & value) == value : (data & value) != 0;
      if ((op & 2) != 0) result = !result;
    }
    if ((op & kAndBit) != 0 && !conjunctions.empty()) {
      conjunctions.back() = conjunctions.back() && result;
    } else {
      conjunctions.push_back(result);
    }
  }
  return std::count(conjunctions.begin(), conjunctions.end(), true) != 0;
}

// Section 5.1, and section 4 of RFC 8956.
bool has_precedence(const ModelRoute& a, const ModelRoute& b) {
  if (a.ipv6 != b.ipv6) return b.ipv6;
  for (size_t i = 0;; ++i) {
    if (i == a.components.size() || i == b.components.size()) return i != a.components.size();
    const ModelRoute::Component& left = a.components[i];
    const ModelRoute::Component& right = b.components[i];
    if (left.type != right.type) return left.type < right.type;
    if (left.offset != right.offset) return left.offset < right.offset;
    const Bytes one = left.type <= kSrc ? left.bits : left.encoded_pairs();
    const Bytes other = left.type <= kSrc ? right.bits : right.encoded_pairs();
    const int common = std::memcmp(one.data(), other.data(), std::min(one.size(), other.size()));
    if (common != 0) return common < 0;
    if (one.size() != other.size()) return one.size() > other.size();
  }
}

std::string pair_for_bird(unsigned type, const ModelRoute::Pair& pair) {
  const bool all = (pair.op & 1) != 0;
  const bool negated = (pair.op & 2) != 0;
  if (type == kFragment) {
    const std::map<uint64_t, std::string> names = {{1, "dont"}, {2, "is"}, {4, "first"}, {8, "last"}};
    return (negated ? "!" : "") + names.at(pair.value) + "_fragment";
  }
  if (type == kFlags)
    return fmt::format("{}{}/{}", all == negated ? "!" : "", all ? pair.value : 0, pair.value);
  const char* const signs[] = {"false", "=", ">", ">=", "<", "<=", "!=", "true"};
  return fmt::format("{} {}", signs[pair.op & 7], pair.value);
}

}  // namespace

Bytes ModelRoute::Component::encoded_pairs() const {
  Bytes bytes;
  for (const Pair& pair : pairs) {
    bytes += big_endian(pair.op | std::countr_zero(pair.size) << 4 | (&pair == &pairs.back() ? 0x80 : 0), 1);
    bytes += big_endian(pair.value, pair.size);
  }
  return bytes;
}

Bytes ModelRoute::nlri() const {
  Bytes bytes;
  for (const Component& component : components) {
    bytes += big_endian(component.type, 1) + component.encoded_pairs();
    if (component.type > kSrc) continue;
    bytes += big_endian(component.offset + component.bits.size(), 1) +
             (ipv6 ? big_endian(component.offset, 1) : "");
    bytes += packed_bits(component.bits);
  }
  return bytes;
}

std::vector<uint64_t> ModelRoute::communities() const {
  std::vector<uint64_t> all;
  if (discard) all.push_back(0x8006ULL << 48);
  if (limit) all.push_back(0x800cULL << 48 | std::bit_cast<uint32_t>(4e8F));
  if (dscp) all.push_back(0x8009ULL << 48 | *dscp);
  if (redirect != 0) all.push_back(0x8008ULL << 48 | 65000ULL << 32 | redirect);
  if (sample || terminal_bit) all.push_back(0x8007ULL << 48 | (sample ? 2 : 0) | (terminal_bit ? 1 : 0));
  return all;
}

std::string ModelRoute::for_bird() const {
  const char* const names[] = {"",          "dst",       "src",    ipv6 ? "next header" : "proto",
                               "port",      "dport",     "sport",  "icmp type",
                               "icmp code", "tcp flags", "length", "dscp",
                               "fragment",  "label"};
  std::string text = ipv6 ? "route flow6 {" : "route flow4 {";
  for (const Component& component : components) {
    text += fmt::format(" {} ", names[component.type]);
    if (component.type <= kSrc) {
      text += fmt::format("{}/{}", address_of_bits(std::string(component.offset, '0') + component.bits, ipv6),
                          component.offset + component.bits.size());
      if (component.offset != 0) text += fmt::format(" offset {}", component.offset);
    }
    for (const Pair& pair : component.pairs) {
      if (&pair != component.pairs.data()) text += (pair.op & kAndBit) != 0 ? " && " : " || ";
      text += pair_for_bird(component.type, pair);
    }
    text += ';';
  }
  text += " }";
  std::string actions;
  for (const uint64_t community : communities())
    actions += fmt::format(" bgp_ext_community.add((generic, {:#x}, {:#x}));", community >> 32,
                           community & UINT32_MAX);
  return text + (actions.empty() ? ";\n" : " {" + actions + " };\n");
}

struct FlowspecModel::Packet {
  bool ipv6 = false;
  std::string source, destination;  // bits
  unsigned protocol = 0, source_port = 0, destination_port = 0, icmp_type = 0, icmp_code = 0, flags = 0;
  unsigned dscp = 0, label = 0, length = 0, offset = 0;
  bool dont_fragment = false, more_fragments = false;
  Bytes frame;

  // Section 4.2.2.
  bool meets(const ModelRoute::Component& part) const {
    const bool has_ports = (protocol == 6 || protocol == 17) && offset == 0;
    const bool has_icmp = protocol == (ipv6 ? 58 : 1) && offset == 0;
    switch (part.type) {
      case kDst:
        return destination.compare(part.offset, part.bits.size(), part.bits) == 0;
      case kSrc:
        return source.compare(part.offset, part.bits.size(), part.bits) == 0;
      case kProto:
        return pairs_hold(part, protocol);
      case kPort:
        return has_ports && (pairs_hold(part, source_port) || pairs_hold(part, destination_port));
      case kDport:
        return has_ports && pairs_hold(part, destination_port);
      case kSport:
        return has_ports && pairs_hold(part, source_port);
      case kIcmpType:
        return has_icmp && pairs_hold(part, icmp_type);
      case kIcmpCode:
        return has_icmp && pairs_hold(part, icmp_code);
      case kFlags:
        return protocol == 6 && offset == 0 && pairs_hold(part, flags);
      case kLength:
        return pairs_hold(part, length);
      case kDscp:
        return pairs_hold(part, dscp);
      case kFragment:
        return pairs_hold(part, (dont_fragment ? 1 : 0) | (offset != 0 ? 2 : 0) |
                                    (offset == 0 && more_fragments ? 4 : 0) |
                                    (offset != 0 && !more_fragments ? 8 : 0));
      default:
        return pairs_hold(part, label);
    }
  }
};

// Few values, close to each other, so that routes and packets often meet and barely miss.
uint64_t FlowspecModel::draw(unsigned type) {
  const auto one_of = [&](std::initializer_list<unsigned> values) {
    return values.begin()[below(values.size())];
  };
  switch (type) {
    case kProto:
      return one_of({1, 6, 6, 6, 17, 17, 47, 58, 132, 255});
    case kIcmpType:
    case kIcmpCode:
      return one_of({0, 1, 3, 8, 255});
    case kFlags:
      return chance(70) ? one_of({2, 0x12, 0x10, 4, 1, 0x100}) : 1 + below(0xfff);
    case kLength:
      return 40 + below(60);
    case kDscp:
      return one_of({0, 1, 10, 46, 63});
    case kLabel:
      return one_of({0, 5, 6, 0x1234, for_bird_ ? 0xffffU : 0xfffffU});
    default:
      return one_of({0, 52, 53, 54, 255, 256, 1024, 65535});
  }
}

std::string FlowspecModel::draw_address(bool ipv6) {
  std::string bits = std::bitset<32>(ipv6 ? 0x20010db8 : 0xc6120000).to_string();
  bits.resize(ipv6 ? 128 : 32, '0');
  for (const unsigned place : {20U, 23U, 27U, 31U})
    bits[ipv6 ? 4 * place + 3 : place] = chance(50) ? '1' : '0';
  return bits;
}

ModelRoute::Component FlowspecModel::draw_component(unsigned type, bool ipv6) {
  ModelRoute::Component component{.type = type};
  if (type <= kSrc) {
    const unsigned length = (21 + below(12)) * (ipv6 ? 4 : 1);
    // BIRD before 2.16 shifts no pattern, so it agrees with the RFC only on whole bytes.
    if (ipv6 && chance(type == kSrc ? 40 : 10))
      component.offset = for_bird_ ? 8 * below(length / 8) : below(length);
    component.bits = draw_address(ipv6).substr(component.offset, length - component.offset);
    return component;
  }
  const unsigned count = type == kDport && chance(10) ? 130 : 1 + below(3);
  while (component.pairs.size() < count) {
    ModelRoute::Pair pair{below(type == kFlags || type == kFragment ? 4 : 8), draw(type), 1};
    if (type == kFragment && for_bird_) pair = {1 + below(2), 8U >> below(ipv6 ? 3 : 4), 1};
    if (type == kFragment && !for_bird_) pair.value = below(16) & (ipv6 ? 14 : 15);
    if (count > 3) pair = {1, 1000 + below(500), 1};
    if (count <= 3 && chance(35) && !(for_bird_ && component.pairs.empty())) pair.op |= kAndBit;
    pair.size = pair.value > 0xffff ? 4 : pair.value > 0xff ? 2 : 1;
    const bool is_narrow = type == kFlags || type == kDscp || type == kFragment;
    if (!for_bird_ && chance(10)) pair.op |= 8;  // reserved
    if (!for_bird_ && !is_narrow && chance(10))
      pair = {pair.op, chance(50) ? pair.value : uint64_t{1} << 40, 8};
    component.pairs.push_back(pair);
  }
  return component;
}

ModelRoute FlowspecModel::draw_route() {
  ModelRoute route{.ipv6 = chance(50)};
  while (route.components.size() < 2) {
    route.components.clear();
    for (unsigned type = kDst; type <= (route.ipv6 ? kLabel : kFragment); ++type) {
      if (chance(type == kDst ? 90 : type == kSrc ? 50 : 17))
        route.components.push_back(draw_component(type, route.ipv6));
    }
  }
  route.discard = chance(20);
  route.limit = chance(20);
  if (chance(30)) route.dscp = draw(kDscp);
  route.redirect = chance(25) ? 1 + below(2) : 0;
  route.sample = chance(10);
  route.terminal_bit = chance(60);
  return route;
}

FlowspecModel::Packet FlowspecModel::draw_packet() {
  Packet packet{.ipv6 = chance(50)};
  packet.source = draw_address(packet.ipv6);
  packet.destination = draw_address(packet.ipv6);
  packet.protocol = draw(kProto);
  packet.source_port = draw(kPort);
  packet.destination_port = chance(10) ? 1000 + below(500) : draw(kPort);
  packet.icmp_type = draw(kIcmpType);
  packet.icmp_code = draw(kIcmpCode);
  packet.flags = chance(10) ? 0 : draw(kFlags);
  packet.dscp = draw(kDscp);
  packet.label = draw(kLabel);
  packet.offset = chance(20) ? 1 + below(100) : 0;
  packet.more_fragments = chance(packet.offset != 0 ? 50 : 15);
  packet.dont_fragment = !packet.ipv6 && chance(40);

  const Bytes payload(below(30), 'x');
  Layer inner{packet.protocol, big_endian(packet.source_port, 2) + big_endian(packet.destination_port, 2) +
                                   Bytes(8, '\0') + payload};
  if (packet.protocol == 6) inner = tcp(packet.source_port, packet.destination_port, packet.flags, payload);
  if (packet.protocol == 17) inner = udp(packet.source_port, packet.destination_port, payload);
  if (packet.protocol == 1 || packet.protocol == 58)
    inner.bytes.replace(0, 2, big_endian(packet.icmp_type << 8 | packet.icmp_code, 2));
  const auto tos = static_cast<uint8_t>(packet.dscp << 2 | below(4));
  const std::string from = address_of_bits(packet.source, packet.ipv6);
  const std::string to = address_of_bits(packet.destination, packet.ipv6);
  if (packet.ipv6) {
    // An atomic fragment has none of FlowSpec's fragment bits (RFC 8956 3.6).
    if (packet.offset != 0 || packet.more_fragments || payload.size() % 4 == 0)
      inner = ipv6_fragment(packet.offset, packet.more_fragments, inner);
    inner = ipv6(chance(15) ? extension(0, inner) : inner, {from, to, tos, 64, packet.label});
  } else {
    const unsigned fragment =
        packet.offset | (packet.more_fragments ? 0x2000 : 0) | (packet.dont_fragment ? 0x4000 : 0);
    inner = ipv4(inner, {from, to, tos, 64, static_cast<uint16_t>(fragment)});
  }
  packet.length = inner.bytes.size();
  packet.frame = ethernet(inner) + Bytes(chance(30) ? below(20) : 0, '\0');
  return packet;
}

void FlowspecModel::add_routes(size_t count) {
  std::set<std::pair<bool, Bytes>> known;
  for (const ModelRoute& route : routes_) known.emplace(route.ipv6, route.nlri());
  for (const size_t wanted = routes_.size() + count; routes_.size() < wanted;) {
    ModelRoute route = draw_route();
    if (known.emplace(route.ipv6, route.nlri()).second) routes_.push_back(std::move(route));
  }
}

std::vector<ModelRoute> FlowspecModel::remove_routes(size_t count) {
  std::vector<ModelRoute> removed(routes_.begin(), routes_.begin() + count);
  routes_.erase(routes_.begin(), routes_.begin() + count);
  return removed;
}

std::vector<const ModelRoute*> FlowspecModel::in_order() const {
  std::vector<const ModelRoute*> sorted;
  for (const ModelRoute& route : routes_) sorted.push_back(&route);
  std::ranges::sort(sorted, [](const ModelRoute* a, const ModelRoute* b) { return has_precedence(*a, *b); });
  return sorted;
}

bool FlowspecModel::is_listed_by(const Served& weir) const {
  const Report listing = weir.routes();
  return std::ranges::equal(
      listing.items("routes"), in_order(), [](const Report* listed, const ModelRoute* route) {
        return listed->text("state") == "in_force" && listed->text("nlri") == hex_of(route->nlri());
      });
}

void FlowspecModel::compare(Served& weir, size_t packets) {
  const std::vector<const ModelRoute*> sorted = in_order();
  const Report before = weir.routes();
  std::vector<uint64_t> hits(sorted.size());
  std::map<Verdict, size_t> verdicts;
  size_t met_several = 0;
  for (size_t sent = 0; sent < packets; sent += kMaxBurst) {
    std::vector<Packet> batch;
    while (batch.size() < kMaxBurst) weir.feeder().add(batch.emplace_back(draw_packet()).frame);
    const Burst& burst = weir.feeder().send();
    for (unsigned i = 0; i < kMaxBurst; ++i) {
      const Packet& packet = batch[i];
      Verdict verdict = Verdict::Pass;
      unsigned dscp = packet.dscp;
      std::vector<const ModelRoute*> met;
      for (size_t place = 0; place < sorted.size(); ++place) {
        const ModelRoute& route = *sorted[place];
        if (route.ipv6 != packet.ipv6 ||
            !std::ranges::all_of(route.components, [&](const auto& part) { return packet.meets(part); }))
          continue;
        ++hits[place];
        met.push_back(&route);
        dscp = route.dscp.value_or(dscp);
        if (route.redirect != 0 && verdict == Verdict::Pass)
          verdict = route.redirect == 1 ? Verdict::Forward : Verdict::Tx;
        if (route.discard) verdict = Verdict::Drop;
        if (route.discard || !route.terminal_bit) break;
      }
      ++verdicts[verdict];
      met_several += met.size() > 2 ? 1 : 0;
      ASSERT_EQ(burst.verdict[i], verdict) << hex_of(packet.frame) << " met " << met.size();
      if (verdict == Verdict::Drop) continue;
      ASSERT_EQ(load_be16(burst.data[i] + 14) >> (packet.ipv6 ? 6 : 2) & 63, dscp) << hex_of(packet.frame);
    }
  }
  const Report after = weir.routes();
  const std::vector<const Report*> earlier = before.items("routes");
  const std::vector<const Report*> later = after.items("routes");
  ASSERT_EQ(later.size(), sorted.size());
  for (size_t place = 0; place < sorted.size(); ++place)
    EXPECT_EQ(later[place]->number("packets") - earlier[place]->number("packets"), hits[place])
        << later[place]->text("match");

  // Or the comparison would say little.
  EXPECT_EQ(verdicts.size(), 4);
  EXPECT_GT(met_several, packets / 50);
  EXPECT_GT(std::ranges::count_if(hits, [](uint64_t count) { return count != 0; }), sorted.size() / 4);
}

}  // namespace weir::test
