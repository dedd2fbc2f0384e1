#pragma once

#include <utility>

#include "weir/modules/detect/attack_record.h"
#include "weir/modules/detect/search.h"

namespace weir::detect {

// A detector knows a target once it has watched this long and seen enough of it, and in any case by the
// second.
inline constexpr Time kShortestLearning{5000};
inline constexpr Time kLongestLearning{25'000};
inline constexpr size_t kLeastLearnedSamples = 200;

// The life of one attack: it follows the target's traffic, and keeps signatures for it. Belongs to one
// thread.
class Attack {
 public:
  struct Opening {
    uint64_t id = 0;
    std::string_view detector;
    std::vector<Prefix> parts;  // what is protected of the target
    Time start{};
    Time watched_since{};
    Time hold{};             // how long it, and each signature, outlasts its traffic
    bool by_subnet = false;  // an address that has only taken its subnet over the threshold
  };

  // `baseline` outlives it.
  Attack(Opening opening, Baseline& baseline, Time now);

  // Once a tick. `fresh` is what has come since the last one.
  void observe(const Surge& surge, const Volume& fresh, double subnet_load, Time now);

  // After observe. Looks for new signatures if that is due. Returns whether it has done costly work.
  bool review(const Surge& surge, Time now);

  bool is_over(Time now) const { return now - last_alive_ >= hold_; }
  AttackRecord end();

  // Traffic that was over the threshold from the first moment may be what the target always gets.
  bool may_be_ordinary() const { return !was_calm_ && held_.empty(); }

  bool take_change() { return std::exchange(has_changed_, false); }  // of its signatures
  const AttackRecord& record() const { return record_; }
  const std::vector<Prefix>& parts() const { return parts_; }
  Time last_search() const { return last_search_; }

 private:
  struct Held {
    Signature signature;
    Time last_busy;
    bool is_busy = true;
  };

  // Waits longer after each try that comes to nothing.
  struct Backoff {
    Time next{};
    Time pause{};
    void fail(Time now, Time longest);
  };

  Knowledge knowledge_of(const Ordinary& ordinary, Time before, Time now) const;
  void recall(Time now);
  std::vector<Signature> busy_signatures() const;
  unsigned broad_kinds() const;
  bool search_present(const Surge& surge, Time now);
  bool search_past(const Surge& surge, Time now);
  bool simplify(const Surge& surge, Time now);
  void adopt(std::vector<Signature> found, Time now);
  void release(size_t place);

  Baseline& baseline_;
  const std::vector<Prefix> parts_;
  const Time watched_since_;
  const Time hold_;
  const bool by_subnet_;
  const Time calm_until_;
  const bool was_calm_;

  AttackRecord record_;
  std::vector<Held> held_;  // one for each of record_.rules
  std::vector<AttackRule> past_rules_;
  std::array<unsigned, kKinds> found_by_kind_{};
  uint64_t adoptions_ = 0;
  bool has_changed_ = false;
  Time last_alive_;
  double uncovered_load_ = 0;

  Ordinary ordinary_;
  Knowledge knowledge_ = Knowledge::None;
  Time recall_at_{};

  Time last_search_{};
  Backoff present_;
  Backoff past_;
  Backoff simpler_;
  double load_at_failure_ = 0;
};

}  // namespace weir::detect
