#include "bench/lookup/shapes.h"

#include <netinet/in.h>

#include <algorithm>
#include <random>

#include "weir/packet/match.h"

namespace weir::bench {
namespace {

constexpr uint32_t kSourceNetwork = 0x0a000000;
constexpr uint32_t kServerNetwork = 0xac100000;

Header random_header(std::mt19937& random) {
  const auto word = [&] { return static_cast<uint32_t>(random()); };
  return {word(), word(), static_cast<uint16_t>(word()), static_cast<uint16_t>(word()), IPPROTO_TCP};
}

struct MaskedPair {
  uint32_t src, src_mask, dst, dst_mask;
  std::optional<uint16_t> port;
};

Shape shape_of_pairs(std::string name, const std::vector<MaskedPair>& pairs, size_t packets,
                     std::mt19937& random) {
  Shape shape{std::move(name)};
  for (const MaskedPair& pair : pairs) {
    Bytes& match = shape.matches.emplace_back();
    append_term(match, {Field::SrcIp, Term::Form::Masked, false, pair.src, pair.src_mask});
    append_term(match, {Field::DstIp, Term::Form::Masked, false, pair.dst, pair.dst_mask});
    if (pair.port) append_term(match, {.field = Field::DstPort, .first = *pair.port});
  }
  for (size_t i = 0; i < packets; ++i) {
    const MaskedPair& pair = pairs[random() % pairs.size()];
    Header& header = shape.trace.emplace_back(random_header(random));
    header.src = (header.src & ~pair.src_mask) | (pair.src & pair.src_mask);
    header.dst = (header.dst & ~pair.dst_mask) | (pair.dst & pair.dst_mask);
    header.dst_port = pair.port.value_or(header.dst_port);
  }
  return shape;
}

template <class MakeTerm>
Shape shape_of_terms(std::string name, size_t rules, size_t packets, uint64_t seed, MakeTerm make_term) {
  std::mt19937 random(seed);
  Shape shape{std::move(name), std::vector<Bytes>(rules)};
  for (Bytes& match : shape.matches) append_term(match, make_term(random));
  for (size_t i = 0; i < packets; ++i) shape.trace.push_back(random_header(random));
  return shape;
}

}  // namespace

Shape groups_shape(size_t rules, size_t ports, size_t packets, uint64_t seed) {
  std::mt19937 random(seed);
  // Distinct, and apart from each other.
  const auto pool = [&](size_t count, uint32_t base, uint32_t step) {
    std::vector<uint32_t> values(count);
    for (uint32_t i = 0; i < count; ++i)
      values[i] = base + (8 * i + static_cast<uint32_t>(random() % 7)) * step;
    return values;
  };
  const std::vector<uint32_t> sources = pool(50, kSourceNetwork, 256);
  const std::vector<uint32_t> servers = pool(500, kServerNetwork, 1);
  const std::vector<uint32_t> services = pool(ports, 20, 1);

  Shape shape{"groups of " + std::to_string(ports) + " ports", std::vector<Bytes>(rules)};
  for (Bytes& match : shape.matches) {
    const auto add_some = [&](Field field, const std::vector<uint32_t>& values, size_t count, uint32_t mask) {
      std::vector<uint32_t> chosen(count);
      std::ranges::sample(values, chosen.begin(), static_cast<ptrdiff_t>(count), random);
      for (const uint32_t value : chosen) append_term(match, {field, Term::Form::Masked, false, value, mask});
    };
    add_some(Field::SrcIp, sources, 20, 0xffffff00);
    add_some(Field::DstIp, servers, 20, 0xffffffff);
    add_some(Field::DstPort, services, 5, 0xffff);
  }
  for (size_t i = 0; i < packets; ++i) {
    Header& header = shape.trace.emplace_back(random_header(random));
    header.src = sources[random() % sources.size()] | (header.src & 0xff);
    header.dst = servers[random() % servers.size()];
    header.dst_port = services[random() % services.size()];
  }
  return shape;
}

Shape nested_shape(size_t rules, size_t packets, uint64_t seed) {
  constexpr unsigned kLengths = 33;
  std::mt19937 random(seed);
  const Header around = random_header(random);
  // The longest first, or the shortest would hide the rest.
  const auto mask = [](size_t open) { return static_cast<uint32_t>(~low_bits(open % kLengths)); };
  std::vector<MaskedPair> pairs;
  for (size_t i = 0; i < rules; ++i)
    pairs.push_back({around.src, mask(i / kLengths), around.dst, mask(i), 1000 + i / kLengths / kLengths});
  return shape_of_pairs("nested prefixes", pairs, packets, random);
}

Shape masks_shape(size_t rules, size_t packets, uint64_t seed) {
  std::mt19937 random(seed);
  std::vector<MaskedPair> pairs;
  for (size_t i = 0; i < rules; ++i) {
    const Header values = random_header(random);
    const Header masks = random_header(random);
    pairs.push_back({values.src, masks.src, values.dst, masks.dst});
  }
  return shape_of_pairs("random masks", pairs, packets, random);
}

Shape lengths_shape(size_t rules, size_t packets, uint64_t seed) {
  return shape_of_terms("length ranges", rules, packets, seed, [](std::mt19937& random) {
    const uint32_t low = 65 + random() % 9000;
    return Term{Field::PktLen, Term::Form::Range, false, low, low + 1 + random() % 200};
  });
}

Shape flags_shape(size_t rules, size_t packets, uint64_t seed) {
  return shape_of_terms("TCP flags", rules, packets, seed, [](std::mt19937& random) {
    for (;;) {
      const uint32_t mask = random() & 0xfff;
      const uint32_t value = random() & mask;
      if (value != (kShapeTcpFlags & mask))
        return Term{Field::TcpFlags, Term::Form::Masked, false, value, mask};
    }
  });
}

}  // namespace weir::bench
