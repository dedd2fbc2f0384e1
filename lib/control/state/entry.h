#pragma once

#include <unordered_map>

#include "weir/client/wire.h"
#include "weir/control/state/saved.h"

namespace weir::state {

template <class Number>
ByteView bytes_of(const Number& number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

// Makes one entry of the journal. Belongs to one thread. Throws Error if a record would be too long.
class EntryWriter {
 public:
  explicit EntryWriter(WallTime time = wall_time(), size_t expected_bytes = 0);

  // A batch: each frame's records as the client sent them, with an identity before each rule that is text.
  void frame();
  void records(ByteView sent) { bytes_ += sent; }
  void identity(std::string_view name, uint32_t priority);

  void rule_file(uint64_t fingerprint);
  void applied_file(uint64_t start_file_hash, std::string_view path, std::string_view text);
  void aside();  // comes first

  void stage(std::string_view name) { record(wire::Tag::Stage, {name}); }
  void rule(const SavedRule& saved);
  void deletion(std::string_view name) { record(wire::Tag::Delete, {name}); }
  void gone(std::string_view name) { record(Tag::Gone, {name}); }

  // A module's own, with one of its tags.
  template <class AnyTag>
  void record(AnyTag tag, std::initializer_list<ByteView> parts) {
    append(static_cast<wire::Tag>(tag), parts);
  }

  size_t size() const { return bytes_.size(); }
  Bytes take() { return std::move(bytes_); }  // not yet sealed

 private:
  void append(wire::Tag tag, std::initializer_list<ByteView> parts);

  Bytes bytes_;
  TimeLeft time_left_{0};
  std::unordered_map<Bytes, uint32_t> treatments_;
  const std::pair<const Bytes, uint32_t>* last_treatment_ = nullptr;
};

}  // namespace weir::state
