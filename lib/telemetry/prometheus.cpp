#include "weir/telemetry/prometheus.h"
#include <fmt/core.h>
#include <unordered_map>
#include "weir/base/text.h"

namespace weir::telemetry {
namespace {

void append_label(std::string& labels, std::string_view name, std::string_view value) {
  labels.append(labels.empty() ? "" : ",").append(name).append("=\"");
  for (const char c : as_utf8(value)) {
    if (c == '\\' || c == '"' || c == '\n') labels += '\\';
    labels += c == '\n' ? 'n' : c;
  }
  labels += '"';
}

// Empty for what is not a number.
std::string sample_text(const Report::Value& value) {
  if (const auto* whole = std::get_if<uint64_t>(&value)) return std::to_string(*whole);
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "1" : "0";
  if (const auto* decimal = std::get_if<Decimal>(&value))
    return fmt::format("{:.{}f}", decimal->value, decimal->places);
  if (const auto* time = std::get_if<std::chrono::milliseconds>(&value))
    return fmt::format("{:.3f}", std::chrono::duration<double>(*time).count());
  return {};
}

// The format wants all the series of a metric together.
class Families {
 public:
  void gather(const Report& node, std::string labels) {
    for (const Report& child : node.children()) {
      if (child.kind() == Report::Kind::Label) append_label(labels, child.key(), child.text());
    }
    if (node.metric().type != Metric::Type::None) add_series(node, labels);
    for (const Report& child : node.children()) {
      if (child.metric().type != Metric::Type::None || !child.children().empty()) gather(child, labels);
    }
  }

  std::string text() && {
    size_t size = 0;
    for (const std::string& family : texts_) size += family.size();
    std::string all;
    all.reserve(size);
    for (std::string& family : texts_) all += std::string(std::move(family));  // frees each as it goes
    return all;
  }

 private:
  void add_series(const Report& node, const std::string& labels) {
    const Metric& metric = node.metric();
    std::string name = std::string("weir_") + metric.name;
    if (const size_t gap = name.find("{}"); gap != std::string::npos) name.replace(gap, 2, node.key());

    const auto [place, is_new] = places_.try_emplace(name, texts_.size());
    if (is_new) {
      texts_.push_back(fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, metric.help,
                                   metric.type == Metric::Type::Counter ? "counter" : "gauge"));
    }
    const std::string sample = sample_text(node.value());
    if (sample.empty()) return;
    texts_[place->second] += labels.empty() ? fmt::format("{} {}\n", name, sample)
                                            : fmt::format("{}{{{}}} {}\n", name, labels, sample);
  }

  std::vector<std::string> texts_;
  std::unordered_map<std::string, size_t> places_;
};

}  // namespace

std::string prometheus_text(const Report& report) {
  Families families;
  families.gather(report, "");
  return std::move(families).text();
}

}  // namespace weir::telemetry
