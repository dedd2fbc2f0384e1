#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>

#include "weir/base/bytes.h"

namespace weir::client {

enum class Verdict : uint8_t { Drop, Pass, Tx, Forward, Next, Goto, ForwardToOne, Reject, Route };

// A rule for a flower stage. A Batch copies what the views point at.
struct Rule {
  std::string_view name;
  ByteView match;  // Match::bytes(); empty for every packet
  Verdict verdict = Verdict::Drop;
  std::string_view target;           // the stage of Goto; the ports of the two Forwards, a line each
  std::string_view actions;          // as in a rule file, such as "[swap_mac]"
  uint32_t priority = 100;           // the lowest wins, and then the oldest
  std::chrono::milliseconds ttl{0};  // the daemon deletes the rule after this long; zero for never
};

// A rule for a stage of any type, which the daemon parses. That takes far longer than reading a Rule.
struct TextRule {
  std::string_view text;       // one rule in YAML or JSON, such as "{name: a, match: {...}, verdict: drop}"
  std::string_view directory;  // an absolute path, where relative file names in the text start
  std::chrono::milliseconds ttl{0};
};

// Changes to the rules of any stages. The daemon makes them in order, and makes all of them or none. A change
// that no message can hold, such as a name of over 255 bytes, throws InputError and is left out; the daemon
// judges everything else. One thread at a time may use a Batch. After moving from one, clear() it.
class Batch {
 public:
  // An error if the name is taken.
  void add(std::string_view stage, const Rule& rule);
  void add(std::string_view stage, const TextRule& rule);
  // An error if it is not.
  void replace(std::string_view stage, const Rule& rule);
  void replace(std::string_view stage, const TextRule& rule);
  // Replaces the rule if there is one, and otherwise adds it.
  void put(std::string_view stage, const Rule& rule);
  void put(std::string_view stage, const TextRule& rule);

  // An error if there is no such rule.
  void remove(std::string_view stage, std::string_view name);
  void remove_if_exists(std::string_view stage, std::string_view name);

  // The number of changes, which is also the index of the next one.
  size_t size() const noexcept { return changes_; }
  bool empty() const noexcept { return changes_ == 0; }

  // Keeps its memory, so that one Batch can carry many without allocating.
  void clear() noexcept;

  // The encoded changes: frames that each say that more follow.
  ByteView bytes() const noexcept { return ByteView(buffer_).substr(0, used_); }

 private:
  void write_rule(uint8_t tag, std::string_view stage, const Rule& rule);
  void write_text_rule(uint8_t tag, std::string_view stage, const TextRule& rule);
  void write_removal(uint8_t tag, std::string_view stage, std::string_view name);
  void enter(std::string_view stage);
  void start_frame();
  void set_ttl(std::chrono::milliseconds ttl);
  uint32_t number_treatment(const Rule& rule);
  uint32_t write_treatment(const Rule& rule);
  char* extend(size_t size);
  char* start_record(uint8_t tag, size_t size);

  Bytes buffer_;
  size_t used_ = 0;
  size_t changes_ = 0;

  // What the last frame has said so far. Treatments go by their number plus one.
  size_t frame_ = 0;
  std::string stage_;
  std::string directory_;
  std::chrono::milliseconds ttl_{0};
  uint32_t treatment_count_ = 0;
  std::array<uint32_t, 9> bare_treatments_{};  // by verdict
  std::unordered_map<Bytes, uint32_t> other_treatments_;
  Bytes treatment_key_;
};

}  // namespace weir::client
