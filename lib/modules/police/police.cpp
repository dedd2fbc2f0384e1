#include "weir/modules/police/police.h"

#include <fmt/core.h>

#include <algorithm>

#include "weir/base/text.h"
#include "weir/modules/police/policer.h"
#include "weir/modules/police/shared_policers.h"
#include "weir/pipeline/argument.h"
#include "weir/pipeline/spec.h"

namespace weir {
namespace {

// Up to these rates, rounding a packet's cost to whole ticks errs by under 1%.
constexpr uint64_t kHighestPacketRate = 500'000'000;
constexpr uint64_t kHighestBitRate = 400'000'000'000;
constexpr uint64_t kLowestBitRate = 1000;
constexpr uint32_t kUsualSources = 65536;
constexpr uint32_t kMostSources = 1U << 24;
constexpr uint8_t kUsualIpv4Prefix = 24;
constexpr uint8_t kUsualIpv6Prefix = 64;
constexpr std::string_view kPerWords[] = {"rule", "source", "prefix", "destination"};

bool counts_bits(const PoliceSpec& spec) { return spec.unit == PoliceSpec::Unit::Bits; }
uint64_t burst_of_one_second(const PoliceSpec& spec) { return counts_bits(spec) ? spec.rate / 8 : spec.rate; }

// A bucket that holds less than two packets overflows between arrivals, and so falls short of its rate.
uint64_t usual_burst(const PoliceSpec& spec) {
  constexpr uint64_t kFullFrame = 1522;
  return std::max(burst_of_one_second(spec) / 10, 2 * (counts_bits(spec) ? kFullFrame : 1));
}

void read_police_rate(const Node& argument, PoliceSpec& spec) {
  const Node* const packets = argument.find("pps");
  const Node* const bits = argument.find("bps");
  if (packets != nullptr && bits != nullptr)
    bits->fail("police takes pps or bps; to limit both, write two police actions");
  if (packets != nullptr) {
    spec.rate = parse_action_amount(*packets, "pps", 1, kHighestPacketRate);
  } else if (bits != nullptr) {
    spec.unit = PoliceSpec::Unit::Bits;
    spec.rate = parse_action_amount(*bits, "bps", kLowestBitRate, kHighestBitRate);
  } else {
    argument.fail("police needs a rate: pps for packets a second, or bps for bits");
  }
  const Node* const burst = argument.find("burst");
  spec.burst =
      burst == nullptr
          ? usual_burst(spec)
          : parse_action_amount(*burst, counts_bits(spec) ? "the burst in bytes" : "the burst in packets", 1,
                                burst_of_one_second(spec) * kLongestBurstSeconds);
}

PoliceSpec::Per parse_per(const Node& node) {
  for (size_t i = 0; i < std::size(kPerWords); ++i) {
    if (equals_ignoring_case(node.text(), kPerWords[i])) return static_cast<PoliceSpec::Per>(i);
  }
  node.fail(
      fmt::format("cannot police per {}{}", quote_for_message(node.text()), suggest(node.text(), kPerWords)));
}

void read_police_scope(const Node& argument, PoliceSpec& spec) {
  if (const Node* per = argument.find("per")) spec.per = parse_per(*per);
  const auto read_length = [&](std::string_view key, uint8_t usual, uint8_t& length) {
    const Node* const node = argument.find(key);
    if (node == nullptr) {
      if (spec.per == PoliceSpec::Per::Prefix) length = usual;
    } else if (spec.per == PoliceSpec::Per::Prefix || spec.per == PoliceSpec::Per::Destination) {
      length = static_cast<uint8_t>(parse_action_number(*node, key, 0, length));
    } else {
      node->fail(fmt::format("{} needs `per: prefix` or `per: destination`", key));
    }
  };
  read_length("ipv4_prefix", kUsualIpv4Prefix, spec.ipv4_prefix);
  read_length("ipv6_prefix", kUsualIpv6Prefix, spec.ipv6_prefix);
  const Node* const sources = argument.find("sources");
  if (spec.per != PoliceSpec::Per::Rule) {
    spec.sources =
        sources != nullptr ? parse_action_amount(*sources, "sources", 8, kMostSources) : kUsualSources;
  } else if (sources != nullptr) {
    sources->fail("sources needs `per: source`, `per: prefix` or `per: destination`");
  }
}

std::string read_shared_name(const Node& argument) {
  const Node* const shared = argument.find("shared");
  if (shared == nullptr) return {};
  try {
    require_valid_name("shared limit", shared->text());
  } catch (const InputError& error) {
    shared->fail(error.what());
  }
  return std::string(shared->text());
}

// An argument is a PoliceSpec, and behind it the name of `shared`.
PoliceSpec spec_in(ByteView argument) {
  return decode_argument<PoliceSpec>(argument.substr(0, sizeof(PoliceSpec)));
}
ByteView shared_name_in(ByteView argument) {
  return argument.substr(std::min(argument.size(), sizeof(PoliceSpec)));
}

class PoliceType final : public ActionType {
 public:
  std::string_view name() const override { return "police"; }
  Effect effect() const override { return Effect::Meters; }
  std::string_view assumption() const override {
    return "this packet is taken to be within the rate; those over it are dropped";
  }

  Bytes parse(const Node& argument) const override {
    if (argument.kind() != Node::Kind::Map)
      argument.fail("police needs a rate; write {police: {pps: 1000}} or {police: {bps: 10M}}");
    require_action_keys(argument, name(),
                        {"pps", "bps", "burst", "per", "ipv4_prefix", "ipv6_prefix", "sources", "shared"});
    PoliceSpec spec;
    read_police_rate(argument, spec);
    read_police_scope(argument, spec);
    return encode_argument(spec) + read_shared_name(argument);
  }

  std::string print(ByteView argument) const override {
    const PoliceSpec spec = spec_in(argument);
    std::string out = fmt::format("{{{}: {}", counts_bits(spec) ? "bps" : "pps", spec.rate);
    if (spec.burst != usual_burst(spec)) out += fmt::format(", burst: {}", spec.burst);
    if (const ByteView shared = shared_name_in(argument); !shared.empty())
      out += ", shared: " + yaml_scalar(shared);
    if (spec.per == PoliceSpec::Per::Rule) return out + '}';
    out.append(", per: ").append(kPerWords[static_cast<unsigned>(spec.per)]);
    if (spec.per == PoliceSpec::Per::Prefix || spec.ipv4_prefix != 32 || spec.ipv6_prefix != 128)
      out += fmt::format(", ipv4_prefix: {}, ipv6_prefix: {}", spec.ipv4_prefix, spec.ipv6_prefix);
    if (spec.sources != kUsualSources) out += fmt::format(", sources: {}", spec.sources);
    return out + '}';
  }

  std::unique_ptr<Action> create(ByteView argument, const ActionContext& context) const override {
    if (shared_name_in(argument).empty() || context.parts.empty()) return make_policer(spec_in(argument));
    return find_part<SharedPolicers>(context.parts).share(argument, spec_in(argument));
  }
};

}  // namespace

const ActionType& police_type() {
  static const PoliceType type;
  return type;
}

}  // namespace weir
