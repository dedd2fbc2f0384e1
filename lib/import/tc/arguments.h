// The words of one tc command, read as tc reads them. Every failure is an InputError at the word last taken.
#pragma once

#include "weir/import/tc/script.h"
#include "weir/packet/match.h"

namespace weir::tc {

// tc reads some numbers as hex even without 0x, some as decimal, and the rest as C does.
enum class Base : uint8_t { AsInC = 0, Decimal = 10, Hex = 16 };

struct Prefix {
  FieldValue address;
  FieldValue mask;
};

inline constexpr uint16_t kAllProtocols = 3;

class Arguments {
 public:
  Arguments(std::span<const Word> words, ScriptListener& listener)
      : rest_(words), last_(&words[0]), listener_(listener) {}

  bool empty() const { return rest_.empty(); }
  std::string_view peek() const;  // empty at the end
  Position position() const { return last_->at; }

  // Each takes the next word if it is the keyword; the first also if it is the start of it.
  bool take(std::string_view keyword);
  bool take_exact(std::string_view keyword);

  // `what` is for the message if there is none, such as "a device".
  std::string_view next(std::string_view what);
  uint32_t number(std::string_view what, Base base, uint32_t most) {
    return to_number(next(what), base, most);
  }
  int offset() { return to_offset(next("an offset")); }
  Prefix prefix(bool ipv6);
  uint16_t protocol();
  uint32_t class_id();

  // For parts of the word last taken.
  uint32_t to_number(std::string_view text, Base base, uint32_t most) const;
  int to_offset(std::string_view text) const;
  uint64_t to_mac(std::string_view text) const;

  [[noreturn]] void fail(const std::string& message) const;
  [[noreturn]] void refuse_next(std::string_view where);  // takes a word, and says that weir lacks it
  void warn(const std::string& message) const { listener_.warning(position(), message); }

 private:
  uint32_t to_ipv4(std::string_view text) const;

  std::span<const Word> rest_;
  const Word* last_;
  ScriptListener& listener_;
};

// The text before and after the first `separator`.
std::pair<std::string_view, std::optional<std::string_view>> split_at(std::string_view text, char separator);

}  // namespace weir::tc
