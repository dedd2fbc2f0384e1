#include "weir/telemetry/top_view.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "weir/base/duration.h"
#include "weir/base/text.h"
#include "weir/telemetry/overview.h"

namespace weir::monitor {
namespace {

Cell name_cell(std::string_view text, bool alarming = false) {
  return {std::string(text), json_string(text), alarming};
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
          fmt::format("{:.{}f}", value, value == std::floor(value) ? 0 : 2), alarming};
}

Cell share_cell(double share, bool alarming = false) {
  return {fmt::format("{:.1f}%", 100 * share), fmt::format("{:.4f}", share), alarming};
}

Cell bar_cell(double share) {
  constexpr size_t kWidth = 24;
  return {fmt::format("[{:<{}}]", std::string(std::lround(share * kWidth), '|'), kWidth)};
}

// One place in both answers.
struct Span {
  const Node& before;
  const Node& after;
  double seconds;

  Span at(std::string_view path) const { return {node_at(before, path), node_at(after, path), seconds}; }
  double rate(std::string_view path) const {
    return std::max(number_at(after, path) - number_at(before, path), 0.0) / seconds;
  }
  Cell pps() const { return figure_cell(rate("packets")); }
  Cell bps() const { return figure_cell(8 * rate("bytes")); }
  Cell loss_rate(std::string_view path) const { return figure_cell(rate(path), rate(path) > 0); }

  // Ports, queues and workers keep their places for as long as the daemon runs.
  std::vector<Span> items(std::string_view path) const {
    const std::span<const Node> then = items_at(before, path);
    const std::span<const Node> now = items_at(after, path);
    std::vector<Span> all;
    for (size_t i = 0; i < std::min(then.size(), now.size()); ++i) all.push_back({then[i], now[i], seconds});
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
    panel.rows.push_back({{fmt::format("{}{}", indent, name), json_string(name)},
                          traffic.pps(),
                          traffic.bps(),
                          share_cell(share),
                          figure_cell(number_at(traffic.after, "packets")),
                          name == "all" ? Cell() : bar_cell(share)});
  };
  add("all", stats);
  for (const Member& verdict : node_at(stats.after, "verdicts").members()) {
    const std::string_view name = verdict.key.text();
    if (name == "drop" || name == "pass" || number_at(verdict.value, "packets") > 0)
      add(name, stats.at("verdicts").at(name));
    if (name == "drop" && number_at(stats.after, "xdp/packets") > 0) add("in XDP", stats.at("xdp"), " ");
    if (name == "pass" && number_at(stats.after, "host/packets") > 0) add("as host", stats.at("host"), " ");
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
  const std::span<const Node> bindings = items_at(whole.after, "status/ports");
  for (const Span& port : whole.items("stats/ports")) {
    if (ports.rows.size() == bindings.size()) break;
    const Node& bound = bindings[ports.rows.size()];
    const std::string_view name = text_at(port.after, "name");
    const std::string_view link = number_at(bound, "gone") != 0      ? "GONE"
                                  : number_at(bound, "link_up") != 0 ? "up"
                                                                     : "DOWN";
    ports.rows.push_back({name_cell(name), port.at("rx").pps(), port.at("tx").pps(),
                          port.loss_rate("losses/total"), name_cell(text_at(bound, "mode")),
                          name_cell(link, link != "up"), port.at("rx").bps(), port.at("tx").bps()});
    const std::span<const Node> places = items_at(bound, "queues");
    size_t index = 0;
    for (const Span& queue : port.items("queues")) {
      queues.rows.push_back({name_cell(fmt::format("{}/{}", name, text_at(queue.after, "id"))),
                             queue.at("rx").pps(), queue.at("tx").pps(), queue.loss_rate("losses/total"),
                             figure_cell(index < places.size() ? number_at(places[index++], "lcore") : 0)});
    }
    for (const Member& loss : node_at(port.after, "losses").members()) {
      const std::string_view cause = loss.key.text();
      if (cause == "total" || number_at(loss.value, "") == 0) continue;
      losses.rows.push_back({name_cell(name), name_cell(cause), port.at("losses").loss_rate(cause),
                             figure_cell(number_at(loss.value, ""))});
    }
  }
  return {std::move(ports), std::move(queues), std::move(losses)};
}

Panel worker_panel(const Span& whole) {
  constexpr double kNearlyFull = 0.95;
  Panel panel{"workers", {{"WORKER", "worker", true}, {"LOAD", "load"}, {"", "", true}}};
  for (const Span& worker : whole.items("workers")) {
    const double load = std::min(worker.rate("busy_seconds"), 1.0);
    const std::string id(text_at(worker.after, "id"));
    panel.rows.push_back({{id, id}, share_cell(load, load >= kNearlyFull), bar_cell(load)});
  }
  return panel;
}

Panel rule_panel(const Node& after) {
  Panel panel{"rules",
              {{"RULE", "name", true},
               {"PKT/S", "pps"},
               {"BIT/S", "bps"},
               {"STAGE", "stage", true},
               {"VERDICT", "verdict", true},
               {"PACKETS", "packets"}}};
  for (const Node& rule : items_at(after, "rules")) {
    panel.rows.push_back({name_cell(text_at(rule, "name")), figure_cell(number_at(rule, "pps")),
                          figure_cell(number_at(rule, "bps")), name_cell(text_at(rule, "stage")),
                          name_cell(text_at(rule, "verdict")), figure_cell(number_at(rule, "packets"))});
  }
  return panel;
}

std::string duration_at(const Node& from, std::string_view path) {
  return print_duration(std::chrono::milliseconds(std::llround(number_at(from, path))));
}

std::vector<std::string> alarms_of(const Node& overview) {
  const Node& status = node_at(overview, "status");
  std::vector<std::string> alarms;
  if (!figure_of(node_at(status, "roll_back_in_ms")).empty())
    alarms.push_back("UNCONFIRMED: rolls back in " + duration_at(status, "roll_back_in_ms"));
  if (!items_at(status, "hung_lcores").empty())
    alarms.emplace_back("HUNG: a worker has stopped polling; restart weir");
  if (number_at(status, "congested") != 0)
    alarms.emplace_back("CONGESTED: a worker has stalled, so changes are held back");
  if (number_at(status, "state/failing") != 0)
    alarms.push_back(fmt::format("STATE: {}", text_at(status, "state/problem")));
  if (number_at(status, "state/aside") != 0)
    alarms.emplace_back("KEPT ASIDE: some saved changes; see `weirctl state`");
  if (const std::string_view cause = text_at(status, "withdrawn"); !cause.empty())
    alarms.push_back(fmt::format("WITHDRAWN: {}", cause));
  const auto is_unready = [](const Node& service) { return number_at(service, "ready") == 0; };
  const std::span<const Node> services = items_at(overview, "services");
  if (const auto first = std::ranges::find_if(services, is_unready); first != services.end()) {
    const auto others = std::ranges::count_if(services, is_unready) - 1;
    alarms.push_back(fmt::format("NOT READY: the service {}{}; see `weirctl service`",
                                 text_at(*first, "name"),
                                 others == 0 ? "" : fmt::format(" and {} more", others)));
  }
  return alarms;
}

}  // namespace

View top_view(const Node& before, const Node& after) {
  const Span whole{before, after,
                   std::max(number_at(after, "clock_seconds") - number_at(before, "clock_seconds"), 1e-6)};
  const Node& status = node_at(after, "status");
  const double rules =
      number_at(after, "rules_left_out") + static_cast<double>(items_at(after, "rules").size());
  View view{fmt::format("weir {}   up {}   policy version {}   {:.0f} rule{}", text_at(status, "version"),
                        duration_at(status, "uptime_ms"), text_at(status, "policy_version"), rules,
                        rules == 1 ? "" : "s"),
            alarms_of(after),
            {verdict_panel(whole.at("stats"))}};
  for (Panel& panel : port_panels(whole)) view.panels.push_back(std::move(panel));
  view.panels.push_back(worker_panel(whole));
  view.panels.push_back(rule_panel(after));
  return view;
}

}  // namespace weir::monitor
