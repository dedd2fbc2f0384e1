// The stage interface. A stage type reads and prints its rules' matches; a Stage holds them for the writer; a
// Classifier is one fixed version of them for the workers. A match yields only a rule's id: actions, verdicts
// and counters are the pipeline's business.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weir/base/bytes.h"
#include "weir/base/node.h"
#include "weir/cls/sets/catalog.h"
#include "weir/packet/burst.h"

namespace weir {

class RuleMap;

// Small and dense within a stage. An id is not used again while a worker could still see its old rule.
using RuleId = uint32_t;
inline constexpr RuleId kNoRule = 0xffffff;

// Of the rules that match, the one with the lowest order wins. No two rules of a stage share one.
using Order = uint64_t;

// Counts the pipeline's commits.
using Version = uint64_t;

struct StageRule {
  RuleId id = kNoRule;
  Order order = 0;
  ByteView match;  // as StageType::parse made it; valid only during the call
};

// What a classifier found for each packet it was asked about. Belongs to one worker.
struct Matches {
  alignas(32) RuleId rule[kMaxBurst];  // or kNoRule
  // Packets whose verdict the stage chose itself, in `verdict`: Drop, Pass, Tx, or Aborted after a fault.
  // Their rule is counted, but its actions and verdict are not used. Zero on entry.
  PacketMask decided = 0;
  Verdict verdict[kMaxBurst];
  // Set by the caller: the packets are only being explained, and must leave no trace in a rule's maps.
  bool trial = false;
  // Set by the caller afterwards, for its hooks: the rule of all that matched, if it knows of one.
  RuleId only_rule = kNoRule;
};

// What a classifier's answer rests on, and what it costs.
struct KeyUse {
  KeyMask bits{};
  size_t probes = 0;  // of hash tables and sets, for one packet
};

// The most work that one packet can cost a stage, in the steps of cls/engine/steps.h.
struct LookupBound {
  static constexpr size_t kHighSteps = 128;
  static constexpr size_t kMostNamed = 5;

  size_t steps = 0;
  size_t tables = 0;
  size_t vector_bits = 0;
  size_t checks = 0;
  // If the bound is high: the rules that cost most of it, and what they have in common.
  size_t costly_count = 0;
  std::vector<RuleId> costly;  // the first few
  std::string_view reason;
};

// Any number of workers use it at once. It must not lock, allocate, throw or log.
class Classifier {
 public:
  virtual ~Classifier() = default;

  // Sets found.rule[i] for each of `packets`; other entries may be overwritten with anything.
  virtual void classify(const Burst& burst, PacketMask packets, Matches& found) const noexcept = 0;

  // The words of Burst::key that classify reads. The parser may leave the others out.
  virtual WordSet words_read() const noexcept { return kAllWords & ~kNoteWords; }

  // Nothing unless the key alone settles its answer, so that a cache may keep that.
  virtual std::optional<KeyUse> key_use() const noexcept { return std::nullopt; }
};

// All the rules of a stage. Writer thread only.
class StageRules {
 public:
  virtual ~StageRules() = default;
  virtual size_t size() const = 0;
  virtual RuleId id_limit() const = 0;                          // every id is below it
  virtual std::optional<StageRule> by_id(RuleId id) const = 0;  // nothing if the id is free
};

// The net effect of one transaction on one stage. A rule that only changes its order is in both lists.
struct StageUpdate {
  Version version;
  std::span<const StageRule> removed;
  std::span<const StageRule> added;
  const StageRules& rules;  // with the update made
};

// Writer thread only. A transaction calls admit for each new rule, prepare once, and then commit or abort.
// The simplest stage builds a whole new classifier in prepare and leaves the rest alone. A Stage outlives its
// classifiers.
class Stage {
 public:
  virtual ~Stage() = default;

  // Comes first in a transaction, with the sets that its rules may name. They last until it ends.
  virtual void offer_sets(const sets::Catalog& /*catalog*/) noexcept {}
  // Whether the stage needs a new classifier when this set changes.
  virtual bool reads_set(std::string_view /*name*/) const noexcept { return false; }

  // Checks a new rule, whose bytes may come from a client, and compiles what belongs to it alone. Throws
  // InputError to refuse it.
  virtual void admit(RuleId id, ByteView match) = 0;

  // Whether a match that admit took reads `ct_state`.
  virtual bool reads_connections(ByteView /*match*/) const noexcept { return false; }

  // No worker can see this admitted rule any more, or ever will.
  virtual void forget(RuleId /*id*/) noexcept {}

  // Makes the next classifier without changing what any earlier one finds. May throw; abort follows.
  virtual std::unique_ptr<Classifier> prepare(const StageUpdate& update) = 0;
  virtual void commit() noexcept {}
  virtual void abort() noexcept {}

  // Every worker has left the versions before `oldest_in_use`. `current` is the newest published one.
  virtual void reclaim(Version /*oldest_in_use*/, Version /*current*/) noexcept {}

  // They last until the rule is forgotten.
  virtual std::vector<RuleMap*> maps(RuleId /*id*/) { return {}; }

  // Of the committed rules. Nothing if the stage cannot tell.
  virtual std::optional<LookupBound> bound() const { return std::nullopt; }

  // Bytes that only wait for reclaim.
  virtual size_t retired_bytes() const noexcept { return 0; }

  enum class Upkeep : uint8_t {
    Idle,        // nothing to do
    Waiting,     // on a background thread
    Working,     // call again soon
    Publishable  // an update, even an empty one, would bring in a faster classifier
  };
  // Does a short slice of background work between transactions.
  virtual Upkeep maintain(const StageRules& /*rules*/) { return Upkeep::Idle; }
};

// What a rule may refer to.
struct RuleContext {
  std::span<const std::string> ports;
  std::filesystem::path directory;                        // relative file names start here
  std::optional<std::span<const std::string_view>> sets;  // if unset, Stage::admit checks the names
};

// Has no state, so any thread may use it.
class StageType {
 public:
  virtual ~StageType() = default;
  virtual std::string_view name() const = 0;
  // The shared object that it came from, if it is not built in.
  virtual std::string_view plugin_file() const { return {}; }

  // The keys that this type reads from a rule, beside name, priority, actions and verdict.
  virtual std::span<const std::string_view> keys() const = 0;

  // Reads those keys from the rule's mapping and appends their encoding to `match`. Rules that are written
  // alike must encode alike. Throws InputError at the place of the mistake.
  virtual void parse(const Node& rule, const RuleContext& context, Bytes& match) const = 0;

  // Those keys again in YAML flow style without braces, such as "match: {ip_proto: tcp}". May be empty.
  virtual std::string print(ByteView match) const = 0;

  // False for a rule that never wins itself, such as a link to a table. It is written without a verdict.
  virtual bool needs_verdict(ByteView /*match*/) const { return true; }

  // `ports` outlives the stage.
  virtual std::unique_ptr<Stage> create(std::span<const std::string> ports) const = 0;
};

}  // namespace weir
