#include "weir/control/state/saved.h"

#include <algorithm>
#include <cstddef>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "weir/base/duration.h"
#include "weir/base/error.h"
#include "weir/client/wire.h"
#include "weir/pipeline/module.h"

namespace weir::state {
namespace {

// Plays entries one over another, by the names of rules; modules do the same with their records.
class Fold {
 public:
  explicit Fold(WallTime now) : now_(static_cast<uint64_t>(std::max<int64_t>(now.count(), 0))) {}

  void read_entry(uint64_t time_ms, ByteView records) {
    // A clock that was set back never makes a time to live longer than it was.
    age_ = {now_ - std::min(now_, time_ms)};
    layer_ = &in_force_;
    begin_frame();
    for (wire::Reader reader(records); !reader.empty();) {
      const wire::Record record = reader.record();
      const auto tag = static_cast<Tag>(record.tag);
      tag < Tag::Frame ? read_batch_record(record) : read_own_record(tag, record.body);
    }
  }

  void finish(SavedState& state) {
    state.rule_file = rule_file_;
    state.applied = std::move(applied_);
    state.in_force = in_force_.finish();
    state.aside = aside_.finish();
  }

 private:
  struct Slot {
    std::optional<SavedRule> rule;
    bool deleted = false;
  };
  using Slots = std::unordered_map<std::string_view, Slot>;
  struct Layer {
    Layer() {
      for (const Module& module : modules()) {
        if (module.make_saved_part != nullptr) parts.push_back(module.make_saved_part());
      }
    }

    std::map<std::string_view, Slots> stages;
    std::vector<std::unique_ptr<SavedPart>> parts;

    SavedChanges finish();
  };
  struct Frame {
    Slots* stage = nullptr;

    std::vector<ByteView> treatments;
    std::string_view directory;
    TimeLeft time_left{0};
    ByteView identity;
    uint64_t place = 0;
  };

  void begin_frame() {
    frame_ = {};
    for (const auto& part : layer_->parts) part->begin_frame();
  }

  Slot& slot(std::string_view name) const {
    require_sound(frame_.stage != nullptr);
    return (*frame_.stage)[name];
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
        frame_.time_left = age_.time_left(fields.number<uint64_t>());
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
        return begin_frame();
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
      case Tag::Applied:
        applied_ = SavedFile{fields.number<uint64_t>(), fields.rest()};
        return;
      case Tag::AppliedText:
        require_sound(applied_.has_value());
        applied_->text += body;
        return;
      default:
        require_sound(std::ranges::any_of(layer_->parts, [&](const auto& part) {
          return part->read(static_cast<uint8_t>(tag), body, age_);
        }));
    }
  }

  const uint64_t now_;
  EntryAge age_;
  uint64_t rule_file_ = 0;
  std::optional<SavedFile> applied_;
  uint64_t next_place_ = uint64_t{1} << 62;  // behind every Place
  Layer in_force_;
  Layer aside_;
  Layer* layer_ = &in_force_;
  Frame frame_;
};

SavedChanges Fold::Layer::finish() {
  SavedChanges changes{.parts = std::move(parts)};
  for (const auto& part : changes.parts) part->finish();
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

  return changes;
}

}  // namespace

void require_sound(bool holds) {
  if (!holds) throw InputError("the record is not one that weir writes");
}

TimeLeft EntryAge::time_left(uint64_t ttl_ms) const {
  require_sound(ttl_ms <= static_cast<uint64_t>(kLongestDuration.count()));
  if (ttl_ms == 0) return TimeLeft(0);
  return TimeLeft(ttl_ms > milliseconds ? static_cast<int64_t>(ttl_ms - milliseconds) : -1);
}

SavedState read_state(ByteView journal, WallTime now, bool verify_checksums) {
  using Flaw = SavedState::Flaw;
  const size_t header_bytes = kMagic.size() + sizeof kFormatVersion;
  if (journal.size() < header_bytes || !journal.starts_with(kMagic)) return {.flaw = Flaw::NotAJournal};
  SavedState state{.version = load_unaligned<uint32_t>(&journal[kMagic.size()])};
  if (state.version == 0 || state.version > kFormatVersion) {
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

}  // namespace weir::state
