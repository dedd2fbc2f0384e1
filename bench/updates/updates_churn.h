#pragma once

#include "bench/workload.h"
#include "weir/client/client.h"
#include "weir/packet/burst.h"

namespace weir::bench {

inline constexpr size_t kUpdatesPerBatch = 1000;

// Distinct TCP and UDP five-tuples.
std::vector<ClassBenchRule> make_exact_rules(size_t count, uint64_t seed);

// An endless run of batches for the stage `edge`. Half of each deletes installed rules at random, and half
// adds others from the pool under new names. So the rules keep turning over, and a trace of the pool keeps
// hitting.
class Churn {
 public:
  // An exact pool is make_exact_rules of the same seed, and its rules share one priority. Otherwise a rule's
  // priority is its place in the pool.
  Churn(std::span<const ClassBenchRule> pool, size_t installed, bool exact, uint64_t seed);

  // Adds the rules that are installed by now to an empty stage.
  void load(client::Client& client);
  void commit_batch(client::Client& client);

  // By a linear search of the installed rules.
  std::vector<Verdict> expected_verdicts(std::span<const Header> headers) const;

  size_t installed() const { return slots_.size(); }
  std::span<const ClassBenchRule> pool() const { return pool_; }

 private:
  struct Slot {
    uint32_t rule;  // in the pool
    uint32_t name;
  };

  void add(const Slot& slot);

  std::span<const ClassBenchRule> pool_;
  bool exact_;
  uint64_t seed_;
  uint64_t draws_;
  std::vector<Slot> slots_;
  std::vector<uint32_t> spares_;  // a ring: the rule that has been out longest goes back in first
  size_t next_spare_ = 0;
  uint32_t next_name_ = 0;
  client::Batch batch_;
  client::Match match_;
  Bytes wide_match_;
};

// Throws Error if the daemon refuses the batch.
void commit_or_throw(client::Client& client, const client::Batch& batch);

}  // namespace weir::bench
