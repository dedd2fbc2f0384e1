// What a journal comes to: the run-time changes that lie over a rule file. The views point into its bytes.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include <memory>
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

// How long ago an entry was written.
struct EntryAge {
  uint64_t milliseconds = 0;

  // Of a time to live in that entry. Throws InputError if it is longer than any that weir writes.
  TimeLeft time_left(uint64_t ttl_ms) const;
};

// Throws InputError, which marks the entry as damaged, unless it holds.
void require_sound(bool holds);

// Plays a module's records one over another. It may keep views of them.
class SavedPart {
 public:
  virtual ~SavedPart() = default;

  // Records refer to none before this point.
  virtual void begin_frame() {}

  // False if the tag is not its own. Throws InputError if the record is damaged.
  virtual bool read(uint8_t tag, ByteView body, EntryAge age) = 0;

  virtual void finish() {}
};

struct SavedChanges {
  std::map<std::string_view, SavedStage> stages;
  std::vector<std::unique_ptr<SavedPart>> parts;

  template <class Part>
  const Part& part() const {
    static const Part none{};
    for (const std::unique_ptr<SavedPart>& each : parts) {
      if (const auto* found = dynamic_cast<const Part*>(each.get())) return *found;
    }
    return none;
  }
};

// What `weirctl apply` put in the place of the start's rule file.
struct SavedFile {
  uint64_t start_file_hash = 0;
  std::string_view path;
  std::string text;
};

struct SavedState {
  enum class Flaw : uint8_t { None, CutOff, Damaged, NotAJournal, Newer };

  uint64_t rule_file = 0;  // the fingerprint of the file's rules
  std::optional<SavedFile> applied;
  SavedChanges in_force;
  SavedChanges aside;
  Flaw flaw = Flaw::None;
  uint32_t version = 0;
  size_t sound_bytes = 0;  // all of the above is from these; the flaw is behind them
};

// Reads a journal up to its first flaw. The bytes need not be trusted, and only std::bad_alloc is thrown. A
// fuzzer should turn the checksums off, or it will not get past them.
SavedState read_state(ByteView journal, WallTime now, bool verify_checksums = true);

}  // namespace weir::state
