#include "weir/client/batch.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstddef>

#include "weir/base/error.h"
#include "weir/client/wire.h"
#include "weir/packet/match.h"

namespace weir::client {
namespace {

using wire::Tag;

constexpr size_t kMaxActionsText = size_t{1} << 20;
constexpr size_t kMaxDirectoryText = 4096;

constexpr uint8_t code(Tag tag) { return static_cast<uint8_t>(tag); }

[[noreturn]] void refuse_size(const char* what, size_t size, size_t limit) {
  throw InputError(fmt::format("{} has {} bytes; the limit is {}", what, size, limit));
}

inline void require_fit(const char* what, ByteView bytes, size_t limit) {
  if (bytes.size() > limit) refuse_size(what, bytes.size(), limit);
}

}  // namespace

inline char* Batch::extend(size_t size) {
  if (buffer_.size() < used_ + size) buffer_.resize(std::max(used_ + size, 2 * buffer_.size()));
  used_ += size;
  return &buffer_[used_ - size];
}

inline char* Batch::start_record(uint8_t tag, size_t size) {
  char* const out = extend(wire::kRecordHeaderBytes + size);
  wire::put(&buffer_[frame_ + offsetof(wire::FrameHeader, size)],
            static_cast<uint32_t>(used_ - frame_ - sizeof(wire::FrameHeader)));
  return wire::put_record_header(out, static_cast<Tag>(tag), size);
}

void Batch::start_frame() {
  wire::put(extend(sizeof(wire::FrameHeader)), wire::FrameHeader{.flags = wire::kMore});
  frame_ = used_ - sizeof(wire::FrameHeader);
  stage_.clear();
  directory_.clear();
  ttl_ = {};
  treatment_count_ = 0;
  bare_treatments_ = {};
  other_treatments_.clear();
}

// Here and below, whatever may throw comes before the record is written, so that the settings remembered are
// always those in the buffer.
inline void Batch::enter(std::string_view stage) {
  if (used_ == 0 || used_ - frame_ > wire::kUsualFrameBytes) start_frame();
  if (stage == stage_) return;
  require_fit("the stage's name", stage, wire::kMaxShortText);
  stage_.reserve(wire::kMaxShortText);
  wire::put_bytes(start_record(code(Tag::Stage), stage.size()), stage);
  stage_ = stage;
}

inline void Batch::set_ttl(std::chrono::milliseconds ttl) {
  if (ttl == ttl_) return;
  if (ttl.count() < 0) throw InputError("the ttl is negative");
  wire::put(start_record(code(Tag::Ttl), sizeof(uint64_t)), static_cast<uint64_t>(ttl.count()));
  ttl_ = ttl;
}

uint32_t Batch::write_treatment(const Rule& rule) {
  char* out = start_record(code(Tag::Treatment), 2 + rule.target.size() + rule.actions.size());
  wire::put_bytes(wire::put_short_text(wire::put(out, rule.verdict), rule.target), rule.actions);
  return ++treatment_count_;
}

inline uint32_t Batch::number_treatment(const Rule& rule) {
  if (rule.verdict > Verdict::Route) throw InputError("the verdict is not one of weir's");
  uint32_t* known = &bare_treatments_[static_cast<size_t>(rule.verdict)];
  if (!rule.target.empty() || !rule.actions.empty()) {
    require_fit("the verdict's target", rule.target, wire::kMaxShortText);
    require_fit("the text of the actions", rule.actions, kMaxActionsText);
    treatment_key_ = {static_cast<char>(rule.verdict), static_cast<char>(rule.target.size())};
    known = &other_treatments_[treatment_key_.append(rule.target).append(rule.actions)];
  }
  if (*known == 0) *known = write_treatment(rule);
  return *known - 1;
}

void Batch::write_rule(uint8_t tag, std::string_view stage, const Rule& rule) {
  require_fit("the rule's name", rule.name, wire::kMaxShortText);
  require_fit("the match", rule.match, kMaxMatchBytes);
  enter(stage);
  set_ttl(rule.ttl);
  const uint32_t treatment = number_treatment(rule);
  char* out = start_record(tag, 2 * sizeof(uint32_t) + 1 + rule.name.size() + rule.match.size());
  out = wire::put(wire::put(out, rule.priority), treatment);
  wire::put_bytes(wire::put_short_text(out, rule.name), rule.match);
  ++changes_;
}

void Batch::write_text_rule(uint8_t tag, std::string_view stage, const TextRule& rule) {
  require_fit("the rule", rule.text, kMaxMatchBytes);
  require_fit("the directory's name", rule.directory, kMaxDirectoryText);
  enter(stage);
  set_ttl(rule.ttl);
  if (rule.directory != directory_) {
    directory_.reserve(rule.directory.size());
    wire::put_bytes(start_record(code(Tag::Directory), rule.directory.size()), rule.directory);
    directory_ = rule.directory;
  }
  wire::put_bytes(start_record(tag, rule.text.size()), rule.text);
  ++changes_;
}

void Batch::write_removal(uint8_t tag, std::string_view stage, std::string_view name) {
  require_fit("the rule's name", name, wire::kMaxShortText);
  enter(stage);
  wire::put_bytes(start_record(tag, name.size()), name);
  ++changes_;
}

void Batch::add(std::string_view stage, const Rule& rule) { write_rule(code(Tag::Add), stage, rule); }
void Batch::replace(std::string_view stage, const Rule& rule) { write_rule(code(Tag::Replace), stage, rule); }
void Batch::put(std::string_view stage, const Rule& rule) { write_rule(code(Tag::Put), stage, rule); }

void Batch::add(std::string_view stage, const TextRule& rule) {
  write_text_rule(code(Tag::AddText), stage, rule);
}
void Batch::replace(std::string_view stage, const TextRule& rule) {
  write_text_rule(code(Tag::ReplaceText), stage, rule);
}
void Batch::put(std::string_view stage, const TextRule& rule) {
  write_text_rule(code(Tag::PutText), stage, rule);
}

void Batch::remove(std::string_view stage, std::string_view name) {
  write_removal(code(Tag::Delete), stage, name);
}
void Batch::remove_if_exists(std::string_view stage, std::string_view name) {
  write_removal(code(Tag::DeleteIfExists), stage, name);
}

void Batch::clear() noexcept {
  used_ = 0;
  changes_ = 0;
}

}  // namespace weir::client
