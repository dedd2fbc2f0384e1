#include "weir/control/state/saved.h"

#include <algorithm>
#include <cstddef>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "weir/base/duration.h"
#include "weir/base/error.h"
#include "weir/client/wire.h"

namespace weir::state {
namespace {

void require_sound(bool holds) {
  if (!holds) throw InputError("the record is not one that weir writes");
}

FieldValue take_address(wire::Reader& fields, bool ipv6) {
  return ipv6 ? fields.number<FieldValue>() : fields.number<uint32_t>();
}

template <class Visit>
void for_each_list_line(ByteView lines, Visit visit) {
  for (wire::Reader fields(lines); !fields.empty();) {
    const auto flags = fields.number<uint8_t>();
    const bool ipv6 = (flags & kIpv6) != 0;
    const ListLine line{{take_address(fields, ipv6), take_address(fields, ipv6), ipv6},
                        fields.number<uint32_t>()};
    require_sound(line.range.first <= line.range.last);
    visit(line, (flags & kIn) != 0);
  }
}

// Plays entries one over another, by the names of rules and the prefixes of edits.
class Fold {
 public:
  explicit Fold(WallTime now) : now_(static_cast<uint64_t>(std::max<int64_t>(now.count(), 0))) {}

  void read_entry(uint64_t time_ms, ByteView records) {
    // A clock that was set back never makes a time to live longer than it was.
    age_ms_ = now_ - std::min(now_, time_ms);
    layer_ = &in_force_;
    frame_ = {};
    for (wire::Reader reader(records); !reader.empty();) {
      const wire::Record record = reader.record();
      const auto tag = static_cast<Tag>(record.tag);
      tag < Tag::Frame ? read_batch_record(record) : read_own_record(tag, record.body);
    }
  }

  void finish(SavedState& state) {
    state.rule_file = rule_file_;
    state.in_force = in_force_.finish();
    state.aside = aside_.finish();
  }

 private:
  struct Slot {
    std::optional<SavedRule> rule;
    bool deleted = false;
  };
  using Slots = std::unordered_map<std::string_view, Slot>;
  struct SetSlots {
    std::map<std::tuple<FieldValue, uint8_t, uint8_t>, SavedEdit> edits;
    std::optional<SavedList> list;
  };
  struct Layer {
    std::map<std::string_view, Slots> stages;
    std::map<std::string_view, SetSlots> sets;
    std::map<std::string_view, std::string_view> services;
    SavedChanges finish();
  };
  struct Frame {
    Slots* stage = nullptr;
    SetSlots* set = nullptr;
    std::vector<ByteView> treatments;
    std::string_view directory;
    TimeLeft time_left{0};
    ByteView identity;
    uint64_t place = 0;
  };

  TimeLeft time_left_of(uint64_t ttl_ms) const {
    require_sound(ttl_ms <= static_cast<uint64_t>(kLongestDuration.count()));
    if (ttl_ms == 0) return TimeLeft(0);
    return TimeLeft(ttl_ms > age_ms_ ? static_cast<int64_t>(ttl_ms - age_ms_) : -1);
  }

  Slot& slot(std::string_view name) const {
    require_sound(frame_.stage != nullptr);
    return (*frame_.stage)[name];
  }

  SetSlots& set() const {
    require_sound(frame_.set != nullptr);
    return *frame_.set;
  }

  void put(SavedRule rule) {
    Slot& held = slot(rule.name);
    const uint64_t place = std::exchange(frame_.place, 0);
    rule.place = place != 0 ? place : held.rule ? held.rule->place : next_place_++;
    rule.time_left = frame_.time_left;
    held.rule = rule;
  }

  void read_batch_record(const wire::Record& record) {
    wire::Reader fields(record.body);
    switch (record.tag) {
      case wire::Tag::Add:
      case wire::Tag::Replace:
      case wire::Tag::Put: {
        const auto priority = fields.number<uint32_t>();
        const auto treatment = fields.number<uint32_t>();
        require_sound(treatment < frame_.treatments.size());
        return put({fields.short_text(), priority, false, fields.rest(), frame_.treatments[treatment]});
      }
      case wire::Tag::AddText:
      case wire::Tag::ReplaceText:
      case wire::Tag::PutText: {
        wire::Reader identity(std::exchange(frame_.identity, {}));
        const auto priority = identity.number<uint32_t>();
        return put({identity.rest(), priority, true, record.body, frame_.directory});
      }
      case wire::Tag::Delete:
      case wire::Tag::DeleteIfExists:
        slot(record.body) = {.deleted = true};
        return;
      case wire::Tag::Stage:
        frame_.stage = &layer_->stages[record.body];
        return;
      case wire::Tag::Treatment:
        return frame_.treatments.push_back(record.body);
      case wire::Tag::Ttl:
        frame_.time_left = time_left_of(fields.number<uint64_t>());
        return;
      case wire::Tag::Directory:
        frame_.directory = record.body;
        return;
      default:
        require_sound(false);
    }
  }

  void read_own_record(Tag tag, ByteView body) {
    wire::Reader fields(body);
    switch (tag) {
      case Tag::Aside:
        layer_ = &aside_;
        [[fallthrough]];
      case Tag::Frame:
        frame_ = {};
        return;
      case Tag::Identity:
        frame_.identity = body;
        return;
      case Tag::Place:
        frame_.place = fields.number<uint64_t>();
        return;
      case Tag::Gone:
        slot(body).deleted = true;
        return;
      case Tag::RuleFile:
        rule_file_ = fields.number<uint64_t>();
        return;
      case Tag::Set:
        frame_.set = &layer_->sets[body];
        return;
      case Tag::Edit:
        return read_edit(fields);
      case Tag::List:
        set().list = SavedList{fields.number<uint64_t>(), fields.rest()};
        return;
      case Tag::ListLines:
        require_sound(set().list.has_value());
        for_each_list_line(body, [](const ListLine& /*line*/, bool /*in*/) {});
        return set().list->lines.push_back(body);
      case Tag::NoList:
        return set().list.reset();
      case Tag::Service: {
        const std::string_view name = fields.short_text();
        layer_->services[name] = fields.rest();
        return;
      }
      default:
        require_sound(false);
    }
  }

  void read_edit(wire::Reader& fields) {
    const auto flags = fields.number<uint8_t>();
    const auto length = fields.number<uint8_t>();
    SavedEdit edit{{.ipv6 = (flags & kIpv6) != 0}, (flags & kIn) != 0, (flags & kTimed) != 0};
    require_sound(length <= edit.prefix.bits());
    const FieldValue open = low_bits(edit.prefix.bits() - length);
    edit.prefix.first = take_address(fields, edit.prefix.ipv6);
    edit.prefix.last = edit.prefix.first | open;
    require_sound((edit.prefix.first & open) == 0);
    edit.rank = fields.number<uint64_t>();
    edit.time_left = time_left_of(fields.number<uint64_t>());
    if (edit.rank == 0) {
      set().edits.erase({edit.prefix.first, length, flags});
    } else {
      set().edits[{edit.prefix.first, length, flags}] = edit;
    }
  }

  const uint64_t now_;
  uint64_t age_ms_ = 0;
  uint64_t rule_file_ = 0;
  uint64_t next_place_ = uint64_t{1} << 62;  // behind every Place
  Layer in_force_;
  Layer aside_;
  Layer* layer_ = &in_force_;
  Frame frame_;
};

SavedChanges Fold::Layer::finish() {
  SavedChanges changes{.services = std::move(services)};
  for (auto& [stage_name, slots] : stages) {
    SavedStage& stage = changes.stages[stage_name];
    for (const auto& [name, held] : slots) {
      if (held.rule) stage.rules.push_back(*held.rule);
      if (held.deleted) stage.deleted.push_back(name);
    }
    slots = Slots();
    std::sort(stage.rules.begin(), stage.rules.end(),
              [](const SavedRule& left, const SavedRule& right) { return left.place < right.place; });
  }
  for (auto& [name, slots] : sets) {
    if (slots.edits.empty() && !slots.list) continue;
    SavedSet& saved = changes.sets[name];
    saved.list = std::move(slots.list);
    for (const auto& [key, edit] : slots.edits) saved.edits.push_back(edit);
    std::stable_sort(saved.edits.begin(), saved.edits.end(),
                     [](const SavedEdit& left, const SavedEdit& right) { return left.rank < right.rank; });
  }
  return changes;
}

}  // namespace

SavedState read_state(ByteView journal, WallTime now, bool verify_checksums) {
  using Flaw = SavedState::Flaw;
  const size_t header_bytes = kMagic.size() + sizeof kFormatVersion;
  if (journal.size() < header_bytes || !journal.starts_with(kMagic)) return {.flaw = Flaw::NotAJournal};
  SavedState state{.version = load_unaligned<uint32_t>(&journal[kMagic.size()])};
  if (state.version != kFormatVersion) {
    state.flaw = state.version == 0 ? Flaw::NotAJournal : Flaw::Newer;
    return state;
  }
  Fold fold(now);
  for (state.sound_bytes = header_bytes; state.sound_bytes < journal.size();) {
    const ByteView rest = journal.substr(state.sound_bytes);
    const bool has_header = rest.size() >= sizeof(EntryHeader);
    const EntryHeader header = has_header ? load_unaligned<EntryHeader>(rest.data()) : EntryHeader();
    if (!has_header || header.size > rest.size() - sizeof header) {
      state.flaw = Flaw::CutOff;
      break;
    }
    const ByteView entry = rest.substr(0, sizeof header + header.size);
    if (verify_checksums && header.checksum != checksum(entry.substr(offsetof(EntryHeader, size)))) {
      state.flaw = Flaw::Damaged;
      break;
    }
    try {
      fold.read_entry(header.time_ms, entry.substr(sizeof header));
    } catch (const InputError&) {
      // The fold holds a part of this entry, so start again without it.
      state = read_state(journal.substr(0, state.sound_bytes), now, false);
      state.flaw = Flaw::Damaged;
      return state;
    }
    state.sound_bytes += entry.size();
  }
  fold.finish(state);
  return state;
}

AddressList make_list(const SavedList& saved) {
  ListBuilder builder{std::string(saved.source)};
  for (const ByteView lines : saved.lines) {
    for_each_list_line(lines, [&](const ListLine& line, bool in) {
      in ? builder.add(line.range, line.line) : builder.except(line.range, line.line);
    });
  }
  return std::move(builder).finish("saved");
}

}  // namespace weir::state
