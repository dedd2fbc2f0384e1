#include "weir/modules/sets/saved_sets.h"
#include <algorithm>
#include <bit>

namespace weir::state {
namespace {

enum class SetTag : uint8_t { Set = 144, Edit = 145, List = 146, ListLines = 147, NoList = 148, Feed = 149 };

// The flags of an Edit, and of a line of a list.
constexpr uint8_t kIpv6 = 1;
constexpr uint8_t kIn = 2;
constexpr uint8_t kTimed = 4;
constexpr unsigned kSlotShift = 3;

ByteView address_bytes(const FieldValue& address, bool ipv6) {
  return bytes_of(address).substr(0, ipv6 ? 16 : 4);
}

template <class Range>
ByteView range_bytes(const std::vector<Range>& ranges) {
  return {reinterpret_cast<const char*>(ranges.data()), ranges.size() * sizeof(Range)};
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

}  // namespace

uint64_t list_fingerprint(const AddressList& list) {
  const sets::Addresses addresses = list.set->contents();
  return checksum(range_bytes(addresses.ipv6), checksum(range_bytes(addresses.ipv4)));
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

void write_set_name(EntryWriter& entry, std::string_view name) { entry.record(SetTag::Set, {name}); }
void write_no_list(EntryWriter& entry) { entry.record(SetTag::NoList, {}); }

void write_edit(EntryWriter& entry, const SavedEdit& saved) {
  const sets::AnyRange& prefix = saved.prefix;
  const FieldValue open = prefix.last - prefix.first;
  const auto length = static_cast<uint8_t>(prefix.bits() - std::popcount(static_cast<uint64_t>(open)) -
                                           std::popcount(static_cast<uint64_t>(open >> 64)));
  const auto flags = static_cast<uint8_t>((prefix.ipv6 ? kIpv6 : 0) | (saved.in ? kIn : 0) |
                                          (saved.timed ? kTimed : 0) | saved.slot << kSlotShift);
  entry.record(SetTag::Edit, {bytes_of(flags), bytes_of(length), address_bytes(prefix.first, prefix.ipv6),
                              bytes_of(saved.rank), bytes_of(saved.time_left.count())});
}

void write_feed(EntryWriter& entry, const SavedFeed& saved) {
  entry.record(SetTag::Feed, {bytes_of(saved.fingerprint), bytes_of(saved.confirmed_at.count()), saved.etag,
                              "\n", saved.last_modified});
}

void write_list(EntryWriter& entry, const SavedList& saved) {
  constexpr size_t kLongestSource = 4096;
  entry.record(SetTag::List, {bytes_of(saved.replaces), saved.source.substr(0, kLongestSource)});
  for (const ByteView lines : saved.lines) entry.record(SetTag::ListLines, {lines});
}

void write_list(EntryWriter& entry, const AddressList& loaded, const AddressList& replaced) {
  write_list(entry, {list_fingerprint(replaced), loaded.source});
  Bytes lines;
  const auto add = [&](const sets::AnyRange& range, uint32_t line, bool in) {
    lines += static_cast<char>((range.ipv6 ? kIpv6 : 0) | (in ? kIn : 0));
    lines.append(address_bytes(range.first, range.ipv6)).append(address_bytes(range.last, range.ipv6));
    lines += bytes_of(line);
    if (lines.size() < wire::kUsualFrameBytes) return;
    entry.record(SetTag::ListLines, {lines});
    lines.clear();
  };
  for (const auto& each : loaded.ipv4) add({each.first, each.last, false}, each.line, true);
  for (const auto& each : loaded.ipv6) add({each.first, each.last, true}, each.line, true);
  for (const ListLine& exception : loaded.exceptions) add(exception.range, exception.line, false);
  entry.record(SetTag::ListLines, {lines});
}

SavedSets::Slots& SavedSets::named() const {
  require_sound(named_ != nullptr);
  return *named_;
}

bool SavedSets::read(uint8_t tag, ByteView body, EntryAge age) {
  wire::Reader fields(body);
  switch (static_cast<SetTag>(tag)) {
    case SetTag::Set:
      named_ = &slots_[body];
      return true;
    case SetTag::Edit:
      read_edit(fields, age);
      return true;
    case SetTag::List:
      named().list = SavedList{fields.number<uint64_t>(), fields.rest()};
      return true;
    case SetTag::ListLines:
      require_sound(named().list.has_value());
      for_each_list_line(body, [](const ListLine& /*line*/, bool /*in*/) {});
      named().list->lines.push_back(body);
      return true;
    case SetTag::NoList:
      named().list.reset();
      return true;
    case SetTag::Feed:
      read_feed(fields);
      return true;
  }
  return false;
}

void SavedSets::read_feed(wire::Reader& fields) {
  SavedFeed feed{fields.number<uint64_t>(), WallTime(fields.number<int64_t>())};
  const std::string_view validators = fields.rest();
  const size_t line_end = validators.find('\n');
  require_sound(line_end != std::string_view::npos && feed.confirmed_at.count() >= 0);
  feed.etag = validators.substr(0, line_end);
  feed.last_modified = validators.substr(line_end + 1);
  if (std::optional<SavedList>& list = named().list) list->feed = feed;
}

void SavedSets::read_edit(wire::Reader& fields, EntryAge age) {
  const auto flags = fields.number<uint8_t>();
  const auto length = fields.number<uint8_t>();
  SavedEdit edit{{.ipv6 = (flags & kIpv6) != 0}, (flags & kIn) != 0, (flags & kTimed) != 0};
  edit.slot = flags >> kSlotShift;
  require_sound(length <= edit.prefix.bits());
  const FieldValue open = low_bits(edit.prefix.bits() - length);
  edit.prefix.first = take_address(fields, edit.prefix.ipv6);
  edit.prefix.last = edit.prefix.first | open;
  require_sound((edit.prefix.first & open) == 0);
  edit.rank = fields.number<uint64_t>();
  edit.time_left = age.time_left(fields.number<uint64_t>());
  if (edit.rank == 0) {
    named().edits.erase({edit.prefix.first, length, flags});
  } else {
    named().edits[{edit.prefix.first, length, flags}] = edit;
  }
}

void SavedSets::finish() {
  for (auto& [name, slots] : slots_) {
    if (slots.edits.empty() && !slots.list) continue;
    SavedSet& saved = all_[name];
    saved.list = std::move(slots.list);
    for (const auto& [key, edit] : slots.edits) saved.edits.push_back(edit);
    std::ranges::stable_sort(saved.edits, {}, &SavedEdit::rank);
  }
  named_ = nullptr;
  slots_.clear();
}

}  // namespace weir::state
