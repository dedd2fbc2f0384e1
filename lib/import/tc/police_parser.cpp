#include <fmt/core.h>

#include <charconv>

#include "weir/base/text.h"
#include "weir/import/tc/filter.h"

namespace weir::tc {
namespace {

struct Unit {
  std::string_view name;
  double worth;
};

constexpr double kKi = 1024;
constexpr double kMi = kKi * kKi;
constexpr double kGi = kMi * kKi;

// In bits. tc's `bps` is bytes a second.
constexpr Unit kRateUnits[] = {
    {"", 1},        {"bit", 1},     {"kbit", 1e3},      {"mbit", 1e6},      {"gbit", 1e9},
    {"kibit", kKi}, {"mibit", kMi}, {"gibit", kGi},     {"bps", 8},         {"kbps", 8e3},
    {"mbps", 8e6},  {"gbps", 8e9},  {"kibps", 8 * kKi}, {"mibps", 8 * kMi}, {"gibps", 8 * kGi}};
// In bytes.
constexpr Unit kSizeUnits[] = {{"", 1},           {"b", 1},          {"k", kKi},       {"kb", kKi},
                               {"m", kMi},        {"mb", kMi},       {"g", kGi},       {"gb", kGi},
                               {"kbit", kKi / 8}, {"mbit", kMi / 8}, {"gbit", kGi / 8}};

uint64_t take_quantity(Arguments& arguments, std::string_view what, std::span<const Unit> units) {
  constexpr double kLargest = 1e15;
  // Behind a slash stands the cell size of the kernel's tables.
  const std::string_view text = split_at(arguments.next(what), '/').first;
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  for (const Unit& unit : units) {
    const double value = number * unit.worth;
    if (error == std::errc() && equals_ignoring_case({end, text.end()}, unit.name) && value >= 1 &&
        value < kLargest)
      return static_cast<uint64_t>(value);
  }
  arguments.fail(fmt::format("{} is not {}", quote_for_message(text), what));
}

}  // namespace

bool PoliceOptions::take(Arguments& arguments) {
  constexpr uint64_t kFullFrame = 1514;
  constexpr std::string_view kSize = "a size, such as 64k";
  if (arguments.take_exact("rate")) {
    bits_a_second_ = take_quantity(arguments, "a rate, such as 10mbit", kRateUnits);
  } else if (arguments.take_exact("burst") || arguments.take_exact("buffer") ||
             arguments.take_exact("maxburst")) {
    burst_bytes_ = take_quantity(arguments, kSize, kSizeUnits);
  } else if (arguments.take_exact("pkts_rate")) {
    packets_a_second_ = arguments.number("a number of packets", Base::Decimal, UINT32_MAX);
  } else if (arguments.take_exact("pkts_burst")) {
    burst_packets_ = arguments.number("a number of packets", Base::Decimal, UINT32_MAX);
  } else if (arguments.take_exact("mtu") || arguments.take_exact("minburst")) {
    if (take_quantity(arguments, kSize, kSizeUnits) < kFullFrame)
      arguments.fail("weir's police has no mtu; drop long frames by pkt_len in a rule of their own");
  } else {
    for (const std::string_view word : {"peakrate", "avrate", "overhead", "linklayer", "mpu", "index"}) {
      if (arguments.peek() == word) arguments.refuse_next("an option of police");
    }
    return false;
  }
  return true;
}

std::string PoliceOptions::action(const Arguments& arguments) const {
  const bool by_packets = packets_a_second_ != 0;
  const uint64_t burst = by_packets ? burst_packets_ : burst_bytes_;
  if (by_packets == (bits_a_second_ != 0) || burst == 0)
    arguments.fail("police needs either rate and burst, or pkts_rate and pkts_burst");
  return fmt::format("{{police: {{{}: {}, burst: {}}}}}", by_packets ? "pps" : "bps",
                     by_packets ? packets_a_second_ : bits_a_second_, burst);
}

}  // namespace weir::tc
