#include "bench/figures.h"

#include <fmt/core.h>
#include "weir/base/json.h"

namespace weir::bench {
namespace {

std::optional<double> target_of(const Figure& figure) {
  return figure.at_least ? figure.at_least : figure.at_most;
}

bool meets_target(const Figure& figure) {
  return figure.value &&
         (figure.at_least ? *figure.value >= *figure.at_least : figure.value <= figure.at_most);
}

void write_figures(JsonWriter& json, const std::vector<Figure>& figures) {
  for (const Figure& figure : figures)
    json.field_or_null(figure.key, figure.value.has_value(),
                       Decimal{figure.value.value_or(0), figure.decimals});
  json.object("targets", [&] {
    for (const Figure& figure : figures) {
      const std::optional<double> target = target_of(figure);
      if (!target) continue;
      json.object(figure.key, [&] {
        json.field(figure.at_least ? "at_least" : "at_most", Decimal{*target, figure.decimals});
        json.field("met", meets_target(figure));
      });
    }
  });
}

}  // namespace

void Figures::begin(const std::string& workload, size_t rules) {
  workloads_.push_back({workload, rules});
  fmt::print(table_, "{}, {} rules\n", workload, rules);
}

void Figures::add(const Figure& figure) {
  const auto number = [&](double value) { return fmt::format("{:.{}f}", value, figure.decimals); };
  workloads_.back().figures.push_back(figure);
  std::string judgement;
  if (const std::optional<double> target = target_of(figure)) {
    const bool met = meets_target(figure);
    const char* const bound = figure.at_least ? "least" : "most";
    missed_ += met ? 0 : 1;
    judgement = fmt::format("  target: at {} {}, {}", bound, number(*target), met ? "met" : "MISSED");
  }
  fmt::print(table_, "  {:>10}  {:<{}}{}\n", figure.value ? number(*figure.value) : "-", figure.label,
             judgement.empty() ? 0 : 52, judgement);
  std::fflush(table_);
}

std::string Figures::json() const {
  return json_line([&](JsonWriter& out) {
    out.array("workloads", [&] {
      for (const Workload& workload : workloads_) {
        out.object([&] {
          out.field("name", workload.name);
          out.field("rules", workload.rules);
          write_figures(out, workload.figures);
        });
      }
    });
    out.field("targets_met", missed_ == 0);
  });
}

}  // namespace weir::bench
