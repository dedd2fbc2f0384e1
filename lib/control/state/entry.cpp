#include "weir/control/state/entry.h"

#include <algorithm>
#include <bit>

#include "weir/base/error.h"

namespace weir::state {
namespace {

template <class Number>
ByteView bytes_of(const Number& number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

ByteView address_bytes(const FieldValue& address, bool ipv6) {
  return bytes_of(address).substr(0, ipv6 ? 16 : 4);
}

template <class Range>
ByteView range_bytes(const std::vector<Range>& ranges) {
  return {reinterpret_cast<const char*>(ranges.data()), ranges.size() * sizeof(Range)};
}

}  // namespace

uint64_t list_fingerprint(const AddressList& list) {
  const sets::Addresses addresses = list.set->contents();
  return checksum(range_bytes(addresses.ipv6), checksum(range_bytes(addresses.ipv4)));
}

EntryWriter::EntryWriter(WallTime time, size_t expected_bytes) {
  bytes_.reserve(sizeof(EntryHeader) + expected_bytes);
  bytes_ += bytes_of(EntryHeader{.time_ms = static_cast<uint64_t>(time.count())});
}

void EntryWriter::append(wire::Tag tag, std::initializer_list<ByteView> parts) {
  size_t size = 0;
  for (const ByteView part : parts) size += part.size();
  if (size >= size_t{1} << 24) throw Error("a rule takes over 16 MiB as text");
  const size_t start = bytes_.size();
  bytes_.resize(start + wire::kRecordHeaderBytes + size);
  char* end = wire::put_record_header(&bytes_[start], tag, size);
  for (const ByteView part : parts) end = wire::put_bytes(end, part);
}

void EntryWriter::frame() { record(Tag::Frame, {}); }
void EntryWriter::aside() { record(Tag::Aside, {}); }
void EntryWriter::rule_file(uint64_t fingerprint) { record(Tag::RuleFile, {bytes_of(fingerprint)}); }

void EntryWriter::identity(std::string_view name, uint32_t priority) {
  record(Tag::Identity, {bytes_of(priority), name});
}

void EntryWriter::rule(const SavedRule& saved) {
  if (saved.time_left != time_left_) record(wire::Tag::Ttl, {bytes_of(saved.time_left.count())});
  time_left_ = saved.time_left;
  if (saved.place != 0) record(Tag::Place, {bytes_of(saved.place)});
  if (saved.is_text) {
    record(wire::Tag::Directory, {saved.extra});
    identity(saved.name, saved.priority);
    return record(wire::Tag::PutText, {saved.body});
  }
  if (last_treatment_ == nullptr || last_treatment_->first != saved.extra) {
    const auto [found, is_new] =
        treatments_.try_emplace(Bytes(saved.extra), static_cast<uint32_t>(treatments_.size()));
    if (is_new) record(wire::Tag::Treatment, {saved.extra});
    last_treatment_ = &*found;
  }
  record(wire::Tag::Put, {bytes_of(saved.priority), bytes_of(last_treatment_->second),
                          bytes_of(static_cast<uint8_t>(saved.name.size())), saved.name, saved.body});
}

void EntryWriter::edit(const SavedEdit& saved) {
  const sets::AnyRange& prefix = saved.prefix;
  const FieldValue open = prefix.last - prefix.first;
  const auto length = static_cast<uint8_t>(prefix.bits() - std::popcount(static_cast<uint64_t>(open)) -
                                           std::popcount(static_cast<uint64_t>(open >> 64)));
  const auto flags =
      static_cast<uint8_t>((prefix.ipv6 ? kIpv6 : 0) | (saved.in ? kIn : 0) | (saved.timed ? kTimed : 0));
  record(Tag::Edit, {bytes_of(flags), bytes_of(length), address_bytes(prefix.first, prefix.ipv6),
                     bytes_of(saved.rank), bytes_of(saved.time_left.count())});
}

void EntryWriter::list(const SavedList& saved) {
  constexpr size_t kLongestSource = 4096;
  record(Tag::List, {bytes_of(saved.replaces), saved.source.substr(0, kLongestSource)});
  for (const ByteView lines : saved.lines) record(Tag::ListLines, {lines});
}

void EntryWriter::list(const AddressList& loaded, const AddressList& replaced) {
  list({list_fingerprint(replaced), loaded.source});
  Bytes lines;
  const auto add = [&](const sets::AnyRange& range, uint32_t line, bool in) {
    lines += static_cast<char>((range.ipv6 ? kIpv6 : 0) | (in ? kIn : 0));
    lines.append(address_bytes(range.first, range.ipv6)).append(address_bytes(range.last, range.ipv6));
    lines += bytes_of(line);
    if (lines.size() < wire::kUsualFrameBytes) return;
    record(Tag::ListLines, {lines});
    lines.clear();
  };
  for (const auto& entry : loaded.ipv4) add({entry.first, entry.last, false}, entry.line, true);
  for (const auto& entry : loaded.ipv6) add({entry.first, entry.last, true}, entry.line, true);
  for (const ListLine& exception : loaded.exceptions) add(exception.range, exception.line, false);
  record(Tag::ListLines, {lines});
}

}  // namespace weir::state
