#include "bench/design_compare.h"

#include <fmt/format.h>

#include "bench/measure.h"
#include "weir/base/text.h"

namespace weir::bench {

// With fewer, one side often wins them all by chance.
constexpr unsigned kFewestRoundsToJudge = 9;

std::string design_rule_file(const std::vector<Flow>& dropped, std::string_view port) {
  return clash_rule_file("flower", dropped, port) + "default: tx\n";
}

Comparisons::Comparisons(std::FILE* table, unsigned rounds) : table_(table), rounds_(rounds) {
  fmt::print(table_,
             "The ratio is the median of {} rounds, and the spread their 10th to 90th percentile.\n"
             "{:<34}{:<18}{:>7}  {:<18}{:>7}{:>7}  {}\n",
             rounds, "setting", "weir's choice", "Mpps", "against", "Mpps", "ratio", "spread");
}

void Comparisons::compare(std::string_view setting, const DesignVariant& chosen, const DesignVariant& other) {
  std::vector<double> chosen_rates, other_rates, ratios;
  unsigned capped_rounds = 0;
  for (unsigned round = 0; round < rounds_; ++round) {
    TurnRate ours, theirs;
    if (round % 2 == 0) ours = chosen.turn();
    theirs = other.turn();
    if (round % 2 != 0) ours = chosen.turn();
    chosen_rates.push_back(ours.mpps);
    other_rates.push_back(theirs.mpps);
    ratios.push_back(ours.mpps / theirs.mpps);
    capped_rounds += ours.took_all || theirs.took_all ? 1 : 0;
  }
  const double low = percentile(ratios, 0.1);
  const double high = percentile(ratios, 0.9);
  const char* finding = low > 1 ? "faster" : high < 1 ? "slower" : "no clear difference";
  if (rounds_ < kFewestRoundsToJudge) finding = "too few rounds to say";
  const bool capped = 2 * capped_rounds > rounds_;
  fmt::print(table_, "{:<34}{:<18}{:>7.2f}  {:<18}{:>7.2f}{:>7.2f}  {:.2f} to {:.2f}  {}{}\n", setting,
             chosen.name, median(chosen_rates), other.name, median(other_rates), median(ratios), low, high,
             finding, capped ? "; the sender is a limit" : "");
  std::fflush(table_);
  rows_.push_back(fmt::format(
      R"({{"setting":{},"choice":{},"against":{},"choice_mpps":{:.3f},"against_mpps":{:.3f},"ratio":{:.3f},)"
      R"("ratio_p10":{:.3f},"ratio_p90":{:.3f},"ratios":[{:.3f}],"finding":"{}","sender_is_limit":{}}})",
      json_string(setting), json_string(chosen.name), json_string(other.name), median(chosen_rates),
      median(other_rates), median(ratios), low, high, fmt::join(ratios, ","), finding, capped));
}

void Comparisons::skip(std::string_view part, std::string_view cause) {
  fmt::print(table_, "{}: not measured: {}\n", part, cause);
  skipped_.push_back(fmt::format(R"({{"part":{},"cause":{}}})", json_string(part), json_string(cause)));
}

std::string Comparisons::json() const {
  return fmt::format("{{\"comparisons\":[{}],\"skipped\":[{}]}}\n", fmt::join(rows_, ","),
                     fmt::join(skipped_, ","));
}

}  // namespace weir::bench
