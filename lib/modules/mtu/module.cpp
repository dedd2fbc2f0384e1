// The action `clamp_mss`, the rate of ICMP errors, and the counters of both. Every packet must fit its port,
// whatever the rules, so that work is the pipeline's: see pipeline/path_mtu.h.
#include "weir/pipeline/module.h"

#include <fmt/core.h>

#include "weir/config/file_section.h"
#include "weir/config/section.h"
#include "weir/modules/mtu/clamp_mss.h"
#include "weir/pipeline/argument.h"
#include "weir/pipeline/snapshot.h"
#include "weir/telemetry/report.h"

namespace weir {
namespace {

struct IcmpSettings {
  uint32_t pps = 1000;  // errors a second from each worker, and as many at once
  bool operator==(const IcmpSettings&) const = default;
};

void read_icmp_section(const Node& value, const FileReading& file) {
  const Node& pps = Section(value, "icmp", {"pps"}).require("pps", "1k");
  file.config.layout.settings.edit<IcmpSettings>().pps = parse_action_amount(pps, "pps", 0, 10'000'000);
}

std::string print_icmp_section(const Config& config) {
  const IcmpSettings& settings = config.layout.settings.get<IcmpSettings>();
  return settings == IcmpSettings() ? "" : fmt::format("icmp: {{pps: {}}}\n", settings.pps);
}

bool icmp_section_differs(const Layout& now, const Layout& next) {
  return now.settings.get<IcmpSettings>() != next.settings.get<IcmpSettings>();
}

constexpr FileSection kIcmpSection{
    .key = "icmp", .read = read_icmp_section, .print = print_icmp_section, .differs = icmp_section_differs};

class HopPart final : public PolicyPart {
 public:
  explicit HopPart(Policy& policy) : policy_(policy) {}

  void plan(std::span<const std::shared_ptr<RuleTable>> /*tables*/, Snapshot& next) override {
    next.icmp_pps = next.routing->layout.settings.get<IcmpSettings>().pps;
  }

  void add_counters(Report& stats, bool /*brief*/) override {
    const auto counts = policy_.totals().hop_events;
    Report& errors = stats.object("icmp");
    for (unsigned event = 0; event < kIcmpEvents; ++event) {
      errors
          .add(kHopEventNames[event], counts[event],
               Metric::counter("icmp_errors_total", "ICMP errors that were sent, or were over the rate."))
          .label("error", kHopEventNames[event]);
    }
    stats.add("fragmented", counts[static_cast<unsigned>(HopEvent::Fragmented)],
              Metric::counter("fragmented_packets_total", "Packets that were cut into fragments to fit."));
    stats.add("mss_clamped", counts[static_cast<unsigned>(HopEvent::Clamped)],
              Metric::counter("mss_clamped_packets_total", "SYNs whose segment size was lowered."));
  }

  std::string counters_text(size_t /*most_rows*/) override {
    const auto counts = policy_.totals().hop_events;
    std::string out;
    for (unsigned event = 0; event < kHopEvents; ++event) {
      if (counts[event] == 0) continue;
      out += fmt::format("{:>14} {:>17}  {}{}\n", counts[event], "",
                         event < kIcmpEvents ? "ICMP error: " : "", kHopEventNames[event]);
    }
    return out;
  }

 private:
  Policy& policy_;
};

}  // namespace

Module mtu_module() {
  return {.name = "mtu",
          .actions = {&clamp_mss_type()},
          .sections = {&kIcmpSection},
          .make_policy_part = make_part<HopPart>};
}

}  // namespace weir
