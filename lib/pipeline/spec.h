// Plain descriptions of rules and stages: what the loader makes and the policy takes.
#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weir/base/bytes.h"
#include "weir/base/type_map.h"

namespace weir {

class ActionType;
class StageType;

inline constexpr uint32_t kMaxPriority = 0xffffff;
inline constexpr uint32_t kFilePriority = 1000;    // of a rule in a file that names none
inline constexpr uint32_t kRuntimePriority = 100;  // of a rule added at run time that names none
inline constexpr size_t kMaxNameBytes = 255;
inline constexpr size_t kMaxStages = 1024;
inline constexpr size_t kMaxActions = 32;
inline constexpr size_t kMaxRulesPerStage = 16'000'000;
inline constexpr unsigned kMaxJumps = 16;

// Among rules of one priority the lower sequence wins. A file's rules take numbers from 1 to below this one,
// in their order. The policy numbers the others from here up, as they arrive.
inline constexpr uint64_t kFirstRuntimeSequence = uint64_t{1} << 39;

// Throws InputError unless `name` is 1 to kMaxNameBytes of UTF-8 without control characters. `what` is
// "rule", "stage" or "port".
void require_valid_name(std::string_view what, std::string_view name);

struct ActionSpec {
  const ActionType* type = nullptr;
  Bytes argument;
  bool operator==(const ActionSpec&) const = default;
};

// What a rule does with the packets it matches.
struct Treatment {
  enum class Kind : uint8_t { Drop, Pass, Tx, Forward, Next, Goto, ForwardToOne };

  Kind verdict = Kind::Pass;
  // The stage of Goto; the ports of Forward, which sends to all, and of ForwardToOne (see outputs.h).
  std::string target;
  std::vector<ActionSpec> actions;

  // The verdict `reject` is Drop behind one more action, which answers. So whatever cannot run an action
  // knows to leave the packet to a worker.
  bool rejects() const;
  // Likewise `route` is Tx behind an action that gives the real verdict.
  bool routes() const;
  std::span<const ActionSpec> listed_actions() const;  // without those two

  bool goes_on() const { return verdict == Kind::Next || verdict == Kind::Goto; }
  bool forwards() const { return verdict == Kind::Forward || verdict == Kind::ForwardToOne; }
  bool operator==(const Treatment&) const = default;
};

// A module adds and deletes its rules by itself. They are not saved, and no reload asks about them.
enum class Origin : uint8_t { File, Runtime, Module };

using Deadline = std::chrono::steady_clock::time_point;

// A view: whoever made it owns the name, the match and the treatment.
struct RuleSpec {
  std::string_view name;
  ByteView match;  // encoded by the stage's type
  const Treatment* treatment = nullptr;
  uint32_t priority = kFilePriority;
  uint32_t line = 0;      // in the rule file
  uint64_t sequence = 0;  // 0: a new rule goes last in its priority, and a replacement keeps its place
  Deadline expires;       // the clock's epoch for never; the policy only stores it
  Origin origin = Origin::File;
};

struct StageSpec {
  std::string name;
  const StageType* type = nullptr;
  std::vector<std::string> ports;  // the stage sees only packets from these ports; empty for all
  std::vector<uint16_t> queues;    // and only from these queues; empty for all
  bool monitor = false;            // its rules count and sample, but every packet goes on unchanged
  bool operator==(const StageSpec&) const = default;
};

// Which busy flows the kernel may take over: none, those that end on this host, or also those that leave it.
enum class FlowOffload : uint8_t { Off, Local, All };
enum class CacheMode : uint8_t { Auto, On, Off };
inline constexpr std::string_view kCacheModeNames[] = {"auto", "on", "off"};

// Everything about a policy but its rules. The two treatments have a final verdict and list no actions.
struct Layout {
  std::vector<StageSpec> stages;
  Treatment unmatched{.verdict = Treatment::Kind::Pass};  // `default`
  Treatment malformed{.verdict = Treatment::Kind::Drop};
  bool early_drop = true;  // whether the kernel may drop ahead of the workers
  FlowOffload flow_offload = FlowOffload::Local;
  CacheMode flow_cache = CacheMode::Auto;
  TypeMap settings;  // the modules', from their sections of the rule file
  bool operator==(const Layout&) const = default;
};

struct Change {
  enum class Kind : uint8_t {
    Add,            // an error if the name is taken
    Replace,        // an error if it is not; the counters carry on only if match and treatment are the same
    Put,            // Replace if the name is taken, otherwise Add
    Delete,         // reads only the rule's name; an error if there is no such rule
    DeleteIfExists  // the same without the error
  };

  Kind kind = Kind::Add;
  std::string_view stage;
  RuleSpec rule;
};

struct ChangeError {
  size_t index = 0;  // into the changes
  std::string message;
};

}  // namespace weir
