#include "weir/control/state/entry.h"

#include <algorithm>
#include <bit>

#include "weir/base/error.h"

namespace weir::state {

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

void EntryWriter::applied_file(uint64_t start_file_hash, std::string_view path, std::string_view text) {
  record(Tag::Applied, {bytes_of(start_file_hash), path});
  for (size_t at = 0; at < text.size(); at += wire::kUsualFrameBytes)
    record(Tag::AppliedText, {text.substr(at, wire::kUsualFrameBytes)});
}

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

}  // namespace weir::state
