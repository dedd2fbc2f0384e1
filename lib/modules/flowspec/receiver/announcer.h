#pragma once

#include "weir/base/node.h"
#include "weir/modules/flowspec/receiver/route_table.h"

namespace weir::flowspec {

// The routes that weir announces against the attacks that `detect` reports. Belongs to one thread.
class Announcer {
 public:
  struct Settings {
    bool signatures = false;
    uint64_t blackhole_bps = 0;  // 0 for never
    // A route that works hides its attack from weir, so it must outlast what weir sees of that.
    std::chrono::milliseconds hold = std::chrono::minutes(5);

    bool is_on() const { return signatures || blackhole_bps != 0; }
  };

  Announcer(Settings settings, Log log) : settings_(settings), log_(std::move(log)) {}

  // Takes the JSON of the command `attacks`. Throws InputError if that cannot be read.
  void observe(std::string_view attacks, Time now);

  // The UPDATEs that bring a peer with these families up to date.
  Bytes updates(const std::set<Family>& families, Time now);
  void send_again(Family family);
  void forget_peer();

  std::string text() const;  // a line for each route that the peer has

 private:
  struct Wanted {
    std::string text;
    Time until;
    bool sent = false;
    bool lacks_family = false;
  };

  void observe_signature(const Node& signature, std::map<Bytes, std::vector<Nlri>>& flows, Time now);
  void want_blackhole(const Node& target, Time now);
  void want(const OwnRoute& route, const std::string& text, Time now);

  const Settings settings_;
  const Log log_;
  std::map<OwnRoute, Wanted> wanted_;
  std::map<Bytes, std::vector<Nlri>> flows_;  // of the present signatures, by their matches
  std::map<std::string, Time> full_since_;    // by target
  bool is_full_ = false;
};

}  // namespace weir::flowspec
