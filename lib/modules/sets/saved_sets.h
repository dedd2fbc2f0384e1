// The sets' records in the journal; docs/internals/journal.md is their reference.
#pragma once

#include "weir/control/state/entry.h"
#include "weir/modules/sets/lists/address_list.h"

namespace weir::state {

struct SavedEdit {
  sets::AnyRange prefix;
  bool in = true;
  bool timed = false;
  uint64_t rank = 0;  // the higher wins; zero if the edit is forgotten
  TimeLeft time_left{0};
  uint8_t slot = 0;  // below 32
};

// Marks a list as a feed's rather than a user's.
struct SavedFeed {
  uint64_t fingerprint = 0;  // of the feed that gave it; zero if it only stands in
  WallTime confirmed_at{0};
  std::string_view etag;
  std::string_view last_modified;
};

// What `weirctl set load` or a feed put in the place of a set's own list.
struct SavedList {
  uint64_t replaces = 0;  // list_fingerprint of that
  std::string_view source;
  std::vector<ByteView> lines;  // the bodies of its ListLines records
  std::optional<SavedFeed> feed;
};

struct SavedSet {
  std::vector<SavedEdit> edits;  // by rising rank
  std::optional<SavedList> list;
};

// Tells lists apart by the addresses that they hold.
uint64_t list_fingerprint(const AddressList& list);

// Throws InputError if the list is past a limit.
AddressList make_list(const SavedList& saved);

// Each of the others is about the set that was named last.
void write_set_name(EntryWriter& entry, std::string_view name);
void write_edit(EntryWriter& entry, const SavedEdit& saved);
void write_list(EntryWriter& entry, const SavedList& saved);
void write_list(EntryWriter& entry, const AddressList& loaded, const AddressList& replaced);
void write_feed(EntryWriter& entry, const SavedFeed& saved);  // behind its list
void write_no_list(EntryWriter& entry);

class SavedSets final : public SavedPart {
 public:
  void begin_frame() override { named_ = nullptr; }
  bool read(uint8_t tag, ByteView body, EntryAge age) override;
  void finish() override;

  const std::map<std::string_view, SavedSet>& all() const { return all_; }

 private:
  struct Slots {
    std::map<std::tuple<FieldValue, uint8_t, uint8_t>, SavedEdit> edits;
    std::optional<SavedList> list;
  };

  Slots& named() const;
  void read_feed(wire::Reader& fields);
  void read_edit(wire::Reader& fields, EntryAge age);

  std::map<std::string_view, Slots> slots_;
  Slots* named_ = nullptr;
  std::map<std::string_view, SavedSet> all_;
};

}  // namespace weir::state
