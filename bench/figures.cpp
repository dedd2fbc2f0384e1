#include "bench/figures.h"

#include <fmt/core.h>

#include "weir/base/text.h"

namespace weir::bench {

void Figures::begin(const std::string& workload, size_t rules) {
  workloads_.push_back({fmt::format(R"("name":{},"rules":{})", json_string(workload), rules)});
  fmt::print(table_, "{}, {} rules\n", workload, rules);
}

void Figures::add(const Figure& figure) {
  const auto number = [&](double value) { return fmt::format("{:.{}f}", value, figure.decimals); };
  Workload& workload = workloads_.back();
  workload.members += fmt::format(R"(,"{}":{})", figure.key, figure.value ? number(*figure.value) : "null");
  std::string judgement;
  if (const std::optional<double> target = figure.at_least ? figure.at_least : figure.at_most) {
    const bool met = figure.value && (figure.at_least ? *figure.value >= *target : *figure.value <= *target);
    const char* const bound = figure.at_least ? "least" : "most";
    missed_ += met ? 0 : 1;
    judgement = fmt::format("  target: at {} {}, {}", bound, number(*target), met ? "met" : "MISSED");
    workload.targets += fmt::format(R"({}"{}":{{"at_{}":{},"met":{}}})", workload.targets.empty() ? "" : ",",
                                    figure.key, bound, number(*target), met);
  }
  fmt::print(table_, "  {:>10}  {:<{}}{}\n", figure.value ? number(*figure.value) : "-", figure.label,
             judgement.empty() ? 0 : 52, judgement);
  std::fflush(table_);
}

std::string Figures::json() const {
  std::string json = R"({"workloads":[)";
  for (const Workload& workload : workloads_) {
    json += fmt::format(R"({}{{{},"targets":{{{}}}}})", json.back() == '[' ? "" : ",", workload.members,
                        workload.targets);
  }
  return json + fmt::format("],\"targets_met\":{}}}\n", missed_ == 0);
}

}  // namespace weir::bench
