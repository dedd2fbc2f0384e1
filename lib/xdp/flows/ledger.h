// The kernel counts packets by entry. The ledger knows which of the policy's counters each entry adds to.
#pragma once

#include <array>
#include <memory>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "weir/xdp/flows/scout.h"

namespace weir::flows {

// Writer thread only.
class Ledger {
  struct Account {
    Traffic closed;                          // by entries that have gone
    std::unordered_multiset<FlowSlot> open;  // a slot is here twice if its packets come by twice
  };
  using AccountPointer = std::shared_ptr<Account>;

 public:
  // Has a slot count in some accounts for as long as it lives, and leaves its last reading with them. It
  // keeps the account of a rule that has left, so that the next rule with that id gets none of its packets.
  class Posting {
   public:
    Posting(const FlowMaps& maps, FlowSlot slot) : maps_(maps), slot_(slot) {}
    ~Posting();
    Posting(const Posting&) = delete;
    Posting& operator=(const Posting&) = delete;

    FlowSlot slot() const { return slot_; }

   private:
    friend class Ledger;
    void add_to(AccountPointer& account);

    const FlowMaps& maps_;
    FlowSlot slot_;
    std::vector<AccountPointer> accounts_;
  };

  explicit Ledger(const FlowMaps& maps) : maps_(maps) {}

  void post(Posting& posting, const Journey& journey, const Policy& policy);
  void rules_left(const RuleTable& table, std::span<const RuleId> ids) noexcept;
  void stage_left(const RuleTable& table) noexcept { stages_.erase(&table); }

  Traffic rule_traffic(const RuleTable& table, RuleId id) const;
  Traffic stage_traffic(const RuleTable& table) const;
  Traffic verdict_traffic(unsigned verdict) const { return read(verdicts_[verdict]); }
  void add_totals(PolicyTotals& totals) const;

 private:
  struct StageAccounts {
    AccountPointer entered;
    std::unordered_map<RuleId, AccountPointer> by_rule;
  };
  Traffic read(const AccountPointer& account) const;

  const FlowMaps& maps_;
  // An account is null until its first posting.
  std::unordered_map<const RuleTable*, StageAccounts> stages_;
  std::array<AccountPointer, kVerdictCount> verdicts_;
  std::array<AccountPointer, kDropCauses> drops_;
  AccountPointer unmatched_;
};

}  // namespace weir::flows
