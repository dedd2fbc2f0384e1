#include "weir/telemetry/top_view.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "weir/base/duration.h"

namespace weir::telemetry {
namespace {

Cell name_cell(std::string_view text, bool alarming = false) {
  return {std::string(text), std::string(text), alarming};
}

// In three digits, such as 12.3k.
Cell figure_cell(double value, bool alarming = false) {
  constexpr std::string_view kPrefixes[] = {"", "k", "M", "G", "T", "P", "E"};
  size_t prefix = 0;
  double scaled = value;
  for (; scaled >= 999.5 && prefix + 1 < std::size(kPrefixes); ++prefix) scaled /= 1000;
  const int decimals = prefix == 0      ? (scaled > 0 && scaled < 0.95 ? 1 : 0)
                       : scaled < 9.995 ? 2
                       : scaled < 99.95 ? 1
                                        : 0;
  return {fmt::format("{:.{}f}{}", scaled, decimals, kPrefixes[prefix]),
          Decimal{value, value == std::floor(value) ? 0 : 2}, alarming};
}

Cell share_cell(double share, bool alarming = false) {
  return {fmt::format("{:.1f}%", 100 * share), Decimal{share, 4}, alarming};
}

Cell bar_cell(double share) {
  constexpr size_t kWidth = 24;
  return {fmt::format("[{:<{}}]", std::string(std::lround(share * kWidth), '|'), kWidth)};
}

// One place in both answers.
struct Span {
  const Report& before;
  const Report& after;
  double seconds;

  Span at(std::string_view path) const { return {before.at(path), after.at(path), seconds}; }
  double rate(std::string_view path) const {
    return std::max(after.number(path) - before.number(path), 0.0) / seconds;
  }
  Cell pps() const { return figure_cell(rate("packets")); }
  Cell bps() const { return figure_cell(8 * rate("bytes")); }
  Cell loss_rate(std::string_view path) const { return figure_cell(rate(path), rate(path) > 0); }

  // Ports, queues and workers keep their places for as long as the daemon runs.
  std::vector<Span> items(std::string_view path) const {
    const std::vector<const Report*> then = before.items(path);
    const std::vector<const Report*> now = after.items(path);
    std::vector<Span> all;
    for (size_t i = 0; i < std::min(then.size(), now.size()); ++i)
      all.push_back({*then[i], *now[i], seconds});
    return all;
  }
};

Panel verdict_panel(const Span& stats) {
  Panel panel{"verdicts",
              {{"VERDICT", "verdict", true},
               {"PKT/S", "pps"},
               {"BIT/S", "bps"},
               {"SHARE", "share"},
               {"PACKETS", "packets"},
               {"", "", true}}};
  const auto add = [&](std::string_view name, const Span& traffic, std::string_view indent = "") {
    const double share = std::min(traffic.rate("packets") / std::max(stats.rate("packets"), 1e-9), 1.0);
    panel.rows.push_back({{fmt::format("{}{}", indent, name), std::string(name)},
                          traffic.pps(),
                          traffic.bps(),
                          share_cell(share),
                          figure_cell(traffic.after.number("packets")),
                          name == "all" ? Cell() : bar_cell(share)});
  };
  add("all", stats);
  for (const Report* verdict : stats.after.items("verdicts")) {
    const std::string_view name = verdict->key();
    if (name == "drop" || name == "pass" || verdict->number("packets") > 0)
      add(name, stats.at("verdicts").at(name));
    if (name == "drop" && stats.after.number("xdp/packets") > 0) add("in XDP", stats.at("xdp"), " ");
    if (name == "pass" && stats.after.number("xdp_passed/packets") > 0)
      add("in XDP", stats.at("xdp_passed"), " ");
    if (name == "pass" && stats.after.number("host/packets") > 0) add("as host", stats.at("host"), " ");
  }
  return panel;
}

// The ports, their queues, and the causes of their losses.
std::vector<Panel> port_panels(const Span& whole) {
  Panel ports{"ports",
              {{"PORT", "port", true},
               {"RX PKT/S", "rx_pps"},
               {"TX PKT/S", "tx_pps"},
               {"LOST/S", "lost_pps"},
               {"MODE", "mode", true},
               {"LINK", "link", true},
               {"RX BIT/S", "rx_bps"},
               {"TX BIT/S", "tx_bps"}}};
  Panel queues{"queues",
               {{"QUEUE", "queue", true},
                {"RX PKT/S", "rx_pps"},
                {"TX PKT/S", "tx_pps"},
                {"LOST/S", "lost_pps"},
                {"LCORE", "lcore"}}};
  Panel losses{
      "losses",
      {{"LOST ON", "port", true}, {"CAUSE", "cause", true}, {"PKT/S", "pps"}, {"PACKETS", "packets"}}};
  const std::vector<const Report*> bindings = whole.after.items("status/ports");
  for (const Span& port : whole.items("stats/ports")) {
    if (ports.rows.size() == bindings.size()) break;
    const Report& bound = *bindings[ports.rows.size()];
    const std::string name = port.after.text("name");
    const std::string_view link = bound.number("gone") != 0      ? "GONE"
                                  : bound.number("link_up") != 0 ? "up"
                                                                 : "DOWN";
    ports.rows.push_back({name_cell(name), port.at("rx").pps(), port.at("tx").pps(),
                          port.loss_rate("losses/total"), name_cell(bound.text("mode")),
                          name_cell(link, link != "up"), port.at("rx").bps(), port.at("tx").bps()});
    const std::vector<const Report*> places = bound.items("queues");
    size_t index = 0;
    for (const Span& queue : port.items("queues")) {
      queues.rows.push_back({name_cell(fmt::format("{}/{}", name, queue.after.text("id"))),
                             queue.at("rx").pps(), queue.at("tx").pps(), queue.loss_rate("losses/total"),
                             figure_cell(index < places.size() ? places[index++]->number("lcore") : 0)});
    }
    for (const Report* loss : port.after.items("losses")) {
      const std::string_view cause = loss->key();
      if (cause == "total" || loss->number() == 0) continue;
      losses.rows.push_back({name_cell(name), name_cell(cause), port.at("losses").loss_rate(cause),
                             figure_cell(loss->number())});
    }
  }
  return {std::move(ports), std::move(queues), std::move(losses)};
}

Panel worker_panel(const Span& whole) {
  constexpr double kNearlyFull = 0.95;
  Panel panel{"workers", {{"WORKER", "worker", true}, {"LOAD", "load"}, {"", "", true}}};
  for (const Span& worker : whole.items("workers")) {
    const double load = std::min(worker.rate("busy_seconds"), 1.0);
    const auto id = static_cast<uint64_t>(worker.after.number("id"));
    panel.rows.push_back({{std::to_string(id), id}, share_cell(load, load >= kNearlyFull), bar_cell(load)});
  }
  return panel;
}

Panel rule_panel(const Report& after) {
  Panel panel{"rules",
              {{"RULE", "name", true},
               {"PKT/S", "pps"},
               {"BIT/S", "bps"},
               {"STAGE", "stage", true},
               {"VERDICT", "verdict", true},
               {"PACKETS", "packets"}}};
  for (const Report* rule : after.items("rules")) {
    panel.rows.push_back({name_cell(rule->text("name")), figure_cell(rule->number("pps")),
                          figure_cell(rule->number("bps")), name_cell(rule->text("stage")),
                          name_cell(rule->text("verdict")), figure_cell(rule->number("packets"))});
  }
  return panel;
}

std::string duration_at(const Report& from, std::string_view path) {
  return print_duration(std::chrono::milliseconds(std::llround(from.number(path))));
}

std::vector<std::string> alarms_of(const Report& overview) {
  const Report& status = overview.at("status");
  std::vector<std::string> alarms;
  if (status.has("roll_back_in_ms"))
    alarms.push_back("UNCONFIRMED: rolls back in " + duration_at(status, "roll_back_in_ms"));
  if (!status.items("hung_lcores").empty())
    alarms.emplace_back("HUNG: a worker has stopped polling; restart weir");
  if (status.number("congested") != 0)
    alarms.emplace_back("CONGESTED: a worker has stalled, so changes are held back");
  if (status.number("state/failing") != 0)
    alarms.push_back(fmt::format("STATE: {}", status.text("state/problem")));
  if (status.number("state/aside") != 0)
    alarms.emplace_back("KEPT ASIDE: some saved changes; see `weirctl state`");
  for (const Report* alarm : overview.items("alarms")) alarms.push_back(alarm->text());
  return alarms;
}

}  // namespace

View top_view(const Report& before, const Report& after) {
  const Span whole{before, after,
                   std::max(after.number("clock_seconds") - before.number("clock_seconds"), 1e-6)};
  const Report& status = after.at("status");
  const double rules = after.number("rules_left_out") + static_cast<double>(after.items("rules").size());
  View view{fmt::format("weir {}   up {}   policy version {}   {:.0f} rule{}", status.text("version"),
                        duration_at(status, "uptime_ms"), status.text("policy_version"), rules,
                        rules == 1 ? "" : "s"),
            alarms_of(after),
            {verdict_panel(whole.at("stats"))}};
  for (Panel& panel : port_panels(whole)) view.panels.push_back(std::move(panel));
  view.panels.push_back(worker_panel(whole));
  view.panels.push_back(rule_panel(after));
  return view;
}

}  // namespace weir::telemetry
