#pragma once

#include <array>
#include <map>

#include "weir/control/reply.h"
#include "weir/modules/flowspec/records.h"
#include "weir/pipeline/policy.h"
#include "weir/telemetry/report.h"

namespace weir::flowspec {

// What a receiver has said of one stage. Server thread only.
class StageRoutes {
 public:
  struct Session {
    std::string peer;  // empty while there is none
    uint64_t left_out = 0;
    uint64_t damaged_updates = 0;
    std::vector<std::string> announced;
  };
  struct Choice {
    bool only_left_out = false;
    size_t rows = SIZE_MAX;
  };

  StageRoutes(const Policy& policy, std::string stage) : policy_(policy), stage_(std::move(stage)) {}

  // The stage has a receiver for as long as the result is kept.
  std::shared_ptr<void> claim();
  bool has_receiver() const { return !claim_.expired(); }
  bool is_claimed_by(const std::shared_ptr<void>& claim) const { return claim && claim == claim_.lock(); }

  void note(RouteRecord record);
  void forget_routes();
  // Without a receiver, rules end by their time to live, and nobody reports that.
  void forget_expired_routes();
  StageContent content() const;
  size_t count_own_rules(size_t expected);  // those with kRulePrefix
  size_t rule_count() const;

  bool has_session() const { return has_receiver() && !session.peer.empty(); }
  size_t count(RouteState state) const;
  std::string summary() const;
  void add_figures(Report& out) const;
  void list_text(const Choice& choice, control::Reply& reply) const;
  void list_json(const Choice& choice, JsonWriter& json, std::string& text, control::Reply& reply) const;

  Session session;

 private:
  struct Counted {
    std::vector<std::string> rules;
    Traffic traffic;
    std::optional<Traffic> policed;
  };
  Counted counted(const RouteRecord& record) const;
  RouteState shown_state(RouteState state) const;
  // Returns how many more there are.
  size_t for_each_chosen(const Choice& choice, const std::function<void(const RouteRecord&)>& visit) const;

  const Policy& policy_;
  const std::string stage_;
  std::weak_ptr<void> claim_;
  std::map<Bytes, RouteRecord> routes_;  // by order_key
  std::array<size_t, 3> counts_{};       // by RouteState
  size_t other_rules_ = 0;               // when they were last counted
};

}  // namespace weir::flowspec
