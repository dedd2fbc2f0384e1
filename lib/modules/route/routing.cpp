#include "weir/modules/route/routing.h"

#include <fmt/core.h>

#include "weir/base/text.h"
#include "weir/modules/route/table/routes.h"
#include "weir/pipeline/answers.h"
#include "weir/pipeline/policy.h"
#include "weir/telemetry/report.h"

namespace weir::route {
namespace {

class RouteAction final : public Action {
 public:
  explicit RouteAction(std::shared_ptr<const void> in_use) : in_use_(std::move(in_use)) {}

  void apply(Burst& /*burst*/, PacketMask packets, ActionRun& run) const noexcept override {
    hook_of<Router>(run).route(packets, run);
  }

 private:
  std::shared_ptr<const void> in_use_;
};

class RouteType final : public ActionType {
 public:
  std::string_view name() const override { return "route"; }
  Effect effect() const override { return Effect::Routes; }
  Bytes parse(const Node& /*argument*/) const override { return {}; }
  std::string print(ByteView /*argument*/) const override { return {}; }
  std::unique_ptr<Action> create(ByteView /*argument*/, const ActionContext& context) const override {
    return find_part<Routers>(context.parts).make_action();
  }
};

class RoutePlan final : public HookPlan, public AnswerSources {
 public:
  RoutePlan(const Tables& tables, std::shared_ptr<std::deque<Router>> routers)
      : tables_(tables), routers_(std::move(routers)) {}

  BurstHook* begin(const Snapshot& snapshot, Burst& burst, const ActionRun& run) noexcept override {
    Router& router = run.trial ? routers_->back() : (*routers_)[run.worker];
    router.begin(burst, snapshot.icmp_pps);
    return &router;
  }

  // A frame for another MAC address is being bridged, and its sender knows nothing of this host.
  std::optional<AddressWords> source_for(const Burst& arrival, unsigned i) const noexcept override {
    if (!tables_.known()) return std::nullopt;
    const Host& host = tables_.host();
    const Entrance* const entrance =
        Tables::find_entrance(host, arrival.in_port, arrival.data[i], !tables_.waiting_room.is_open());
    if (entrance == nullptr && !host.entrances[arrival.in_port].empty()) return std::nullopt;
    const bool ipv6 = (arrival.key.word[kWordTag][i] & tag::kIpv6) != 0;
    return Tables::own_address(host, entrance != nullptr ? entrance->link : 0,
                               {ipv6, Query::words_at(arrival.key.word + kWordSrc0, i, ipv6)});
  }

 private:
  const Tables& tables_;
  const std::shared_ptr<std::deque<Router>> routers_;
};

}  // namespace

const ActionType& route_type() {
  static const RouteType type;
  return type;
}

std::unique_ptr<Action> Routers::make_action() {
  if (!routers_) {
    tables_ = &policy_.part<Routes>().use();
    auto routers = std::make_shared<std::deque<Router>>();
    for (unsigned i = 0; i <= policy_.workers(); ++i) routers->emplace_back(*tables_);
    routers_ = std::move(routers);
  }
  std::shared_ptr<const void> in_use = in_use_.lock();
  if (!in_use) in_use_ = in_use = std::make_shared<bool>();
  return std::make_unique<RouteAction>(std::move(in_use));
}

void Routers::plan(std::span<const std::shared_ptr<RuleTable>> /*tables*/, Snapshot& next) {
  if (in_use_.expired()) return;
  const auto plan = std::make_shared<RoutePlan>(*tables_, routers_);
  next.hooks.push_back(plan);
  next.answer_sources = plan;
  next.answers_any = true;
}

std::vector<Routers::Figure> Routers::figures() const {
  std::vector<Figure> all = {
      {"to_host", "passed, being for this host", 0},
      {"to_kernel", "left to the kernel to route", 0},
      {"sent_late", "sent once their neighbour answered", tables_->figures.sent_late.get()},
      {"given_up", "lost while waiting for a neighbour", tables_->figures.given_up.get()}};
  for (unsigned worker = 0; worker < policy_.workers(); ++worker) {
    all[0].packets += (*routers_)[worker].counts().to_host.get();
    all[1].packets += (*routers_)[worker].counts().to_kernel.get();
  }
  return all;
}

void Routers::add_counters(Report& stats, bool /*brief*/) {
  if (!routers_) return;
  Report& out = stats.object("route");
  for (const Figure& figure : figures()) {
    out.add(figure.key, figure.packets,
            Metric::counter("route_packets_total", "Packets that `route` did not forward or drop at once."))
        .label("fate", figure.key);
  }
  const Tables::Figures& known = tables_->figures;
  for (const bool ipv6 : {false, true}) {
    out.add(ipv6 ? "ipv6_prefixes" : "ipv4_prefixes", known.routes[ipv6].load(),
            Metric::gauge("route_prefixes", "Prefixes in the kernel's routing tables."))
        .label("family", ipv6 ? "ipv6" : "ipv4");
  }
  out.add("neighbours", known.neighbours.load(),
          Metric::gauge("route_neighbours", "Neighbours whose MAC address is known."));
  out.add("resyncs", known.resyncs.get(),
          Metric::counter("route_resyncs_total", "Times that all the routes were read again."));
}

std::string Routers::counters_text(size_t /*most_rows*/) {
  std::string out;
  for (const Figure& figure : routers_ ? figures() : std::vector<Figure>()) {
    if (figure.packets != 0)
      out += fmt::format("{:>14} {:>17}  route: {}\n", figure.packets, "", figure.text);
  }
  return out;
}

void Routers::explain(const Notes& notes) {
  const std::optional<Router::Trial> trial = routers_ ? routers_->back().take_trial() : std::nullopt;
  if (!trial) return;
  Report& json = notes.json.object("route");
  const auto say = [&](std::string_view way, const std::string& text) {
    json.add("way", way);
    notes.after_stages += fmt::format("route: {}\n", text);
  };
  if (!trial->known) return say("unknown", "not known here; the packet is taken to be for another host");
  if (trial->way == Way::Host) return say("host", "for this host");
  if (trial->way == Way::Kernel) return say("kernel", "left to the kernel, as weir cannot take that way");

  std::string interface;
  for (const auto& [index, name] : tables_->host().link_names) {
    if (index == trial->neighbour.link) interface = name;
  }
  const std::string next_hop = trial->neighbour.address.text();
  const std::string mac = print_mac(__builtin_bswap64(trial->mac) >> 16);
  say("forward", fmt::format("to {} on {}, {}", next_hop, yaml_scalar(interface),
                             trial->mac != 0 ? "at " + mac : "once its MAC address is known"));
  json.add("next_hop", next_hop);
  json.add("interface", interface);
  if (trial->mac != 0) json.add("mac", mac);
}

}  // namespace weir::route
