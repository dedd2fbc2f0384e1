// What a journal comes to: the run-time changes that lie over a rule file. The views point into its bytes.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "weir/modules/sets/lists/address_list.h"
#include "weir/control/state/format.h"

namespace weir::state {

// Zero for never. Negative once the time is up.
using TimeLeft = std::chrono::milliseconds;

struct SavedRule {
  std::string_view name;
  uint32_t priority = 0;
  bool is_text = false;
  ByteView body;   // a flower match, or the rule as text
  ByteView extra;  // the body of the match's Treatment record, or the directory of the text
  uint64_t place = 0;
  TimeLeft time_left{0};
};

struct SavedStage {
  std::vector<SavedRule> rules;           // by rising place
  std::vector<std::string_view> deleted;  // the file's rules of these names, if it has them, came before
};

struct SavedEdit {
  sets::AnyRange prefix;
  bool in = true;
  bool timed = false;
  uint64_t rank = 0;  // the higher wins; zero if the edit is forgotten
  TimeLeft time_left{0};
};

// What `weirctl set load` put in the place of a set's own list.
struct SavedList {
  uint64_t replaces = 0;  // list_fingerprint of that
  std::string_view source;
  std::vector<ByteView> lines;  // the bodies of its ListLines records
};

struct SavedSet {
  std::vector<SavedEdit> edits;  // by rising rank
  std::optional<SavedList> list;
};

struct SavedChanges {
  std::map<std::string_view, SavedStage> stages;
  std::map<std::string_view, SavedSet> sets;
  std::map<std::string_view, std::string_view> services;  // the changes to their backends, as text
};

struct SavedState {
  enum class Flaw : uint8_t { None, CutOff, Damaged, NotAJournal, Newer };

  uint64_t rule_file = 0;  // the fingerprint of the file's rules
  SavedChanges in_force;
  SavedChanges aside;
  Flaw flaw = Flaw::None;
  uint32_t version = 0;
  size_t sound_bytes = 0;  // all of the above is from these; the flaw is behind them
};

// Reads a journal up to its first flaw. The bytes need not be trusted, and only std::bad_alloc is thrown. A
// fuzzer should turn the checksums off, or it will not get past them.
SavedState read_state(ByteView journal, WallTime now, bool verify_checksums = true);

// Throws InputError if the list is past a limit.
AddressList make_list(const SavedList& saved);

}  // namespace weir::state
