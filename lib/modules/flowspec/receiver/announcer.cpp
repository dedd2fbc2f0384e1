#include "weir/modules/flowspec/receiver/announcer.h"

#include <fmt/core.h>

#include <utility>

#include "weir/base/text.h"
#include "weir/client/match.h"
#include "weir/config/yaml.h"
#include "weir/modules/flowspec/receiver/flow_encoder.h"
#include "weir/packet/address_text.h"
#include "weir/packet/match_text.h"

namespace weir::flowspec {
namespace {

// Routers have room for few.
constexpr size_t kMostOwnRoutes = 1000;
// A blackhole takes its target off the network, which a burst must not do.
constexpr std::chrono::seconds kFullBeforeBlackhole{2};

const Node& member_of(const Node& object, std::string_view key) {
  const Node* const found = object.find(key);
  if (found == nullptr) throw InputError(fmt::format("it lacks `{}`", key));
  return *found;
}

}  // namespace

void Announcer::observe(std::string_view attacks, Time now) {
  const YamlDocument document(attacks);
  std::map<Bytes, std::vector<Nlri>> flows;
  std::map<std::string, Time> full_since;
  for (const Node& attack : member_of(document.root(), "attacks").items()) {
    // Rules that are only on trial here must not be enforced elsewhere.
    if (member_of(attack, "active").text() != "true" || member_of(attack, "mode").text() == "monitor")
      continue;
    for (const Node& signature : member_of(attack, "signatures").items()) {
      if (settings_.signatures) observe_signature(signature, flows, now);
    }
    if (settings_.blackhole_bps == 0 ||
        parse_number(member_of(attack, "bps").text()) < settings_.blackhole_bps)
      continue;
    const Node& target = member_of(attack, "target");
    const std::string name(target.text());
    const Time since = full_since[name] = full_since_.try_emplace(name, now).first->second;
    if (now - since >= kFullBeforeBlackhole) want_blackhole(target, now);
  }
  flows_ = std::move(flows);
  full_since_ = std::move(full_since);
}

void Announcer::observe_signature(const Node& signature, std::map<Bytes, std::vector<Nlri>>& flows,
                                  Time now) {
  Bytes match;
  parse_match(member_of(signature, "match"), {}, match);
  const auto [known, is_new] = flows_.try_emplace(match);
  try {
    if (is_new && member_of(signature, "action").text() != "drop")
      throw InputError("it matches real clients too, which only a challenge tells apart");
    if (is_new) known->second = encode_flows(match);
  } catch (const InputError& error) {
    log_(fmt::format("not announcing {}: {}", print_match(match), error.what()));
  }
  for (const Nlri& flow : flows[match] = known->second)
    want(OwnRoute::discard(flow), flow_text(flow) + " -> discard", now);
}

void Announcer::want_blackhole(const Node& target, Time now) {
  client::Match match;
  Term prefix;
  TermReader(match.prefix(Field::DstIp, target.text()).bytes()).next(prefix);
  want(OwnRoute::blackhole(prefix.ipv6 ? Afi::Ipv6 : Afi::Ipv4, prefix.first,
                           *prefix_length(prefix.second, prefix.bits())),
       fmt::format("{} -> blackhole", target.text()), now);
}

void Announcer::want(const OwnRoute& route, const std::string& text, Time now) {
  if (route.family.safi == Safi::Flow && wanted_.size() >= kMostOwnRoutes && !wanted_.contains(route)) {
    if (!std::exchange(is_full_, true))
      log_(fmt::format("not announcing {}, nor more: {} are the most", text, kMostOwnRoutes));
    return;
  }
  wanted_.try_emplace(route, Wanted{text}).first->second.until = now + settings_.hold;
}

Bytes Announcer::updates(const std::set<Family>& families, Time now) {
  Bytes out;
  for (auto place = wanted_.begin(); place != wanted_.end();) {
    auto& [route, wanted] = *place;
    if (now >= wanted.until) {
      if (wanted.sent) {
        out += route.withdrawal();
        log_("withdrew " + wanted.text);
      }
      place = wanted_.erase(place);
      is_full_ = false;
      continue;
    }
    if (!families.contains(route.family)) {
      if (!std::exchange(wanted.lacks_family, true))
        log_("cannot announce " + wanted.text + ": the peer has no channel for it");
    } else if (!std::exchange(wanted.sent, true)) {
      out += route.announcement();
      log_("announced " + wanted.text);
    }
    ++place;
  }
  return out;
}

void Announcer::send_again(Family family) {
  for (auto& [route, wanted] : wanted_) wanted.sent = wanted.sent && route.family != family;
}

void Announcer::forget_peer() {
  for (auto& [route, wanted] : wanted_) wanted.sent = wanted.lacks_family = false;
}

std::string Announcer::text() const {
  std::string lines;
  for (const auto& [route, wanted] : wanted_) {
    if (wanted.sent) lines += wanted.text + '\n';
  }
  return lines;
}

}  // namespace weir::flowspec
