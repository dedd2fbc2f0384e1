#pragma once

#include <algorithm>
#include <array>
#include <memory>

#include "weir/packet/field_value.h"
#include "weir/packet/parser.h"

namespace weir::test {

// The fields of one frame, and the slow, obvious way to match them. The parser gets a heap block of exactly
// the frame's size, so the sanitizer sees any read past it.
class ParsedFrame {
 public:
  explicit ParsedFrame(ByteView frame, size_t wire_length = 0) {
    const auto bytes = std::make_unique<uint8_t[]>(frame.size());
    std::copy(frame.begin(), frame.end(), bytes.get());
    Burst burst;
    burst.size = 1;
    burst.set_frame(0, bytes.get(), frame.size(), std::max(frame.size(), wire_length));
    parse_burst(burst, 1, kAllWords, &malformed_);
    offsets_ = burst.offsets[0];
    if (malformed_ != Malformed::No) return;
    for (const Field field : kFieldsWith<trait::kInFrame>)
      fields_[static_cast<unsigned>(field)] = field_value(burst, 0, field);
  }

  Malformed malformed() const { return malformed_; }
  HeaderOffsets offsets() const { return offsets_; }
  const std::optional<Term>& term(Field field) const { return fields_[static_cast<unsigned>(field)]; }

  // The low 64 bits.
  std::optional<uint64_t> operator[](Field field) const {
    if (!term(field)) return std::nullopt;
    return static_cast<uint64_t>(term(field)->first);
  }

  // The match does not name in_port.
  bool meets(ByteView match) const {
    uint64_t named = 0;
    uint64_t held = 0;
    uint64_t excluded = 0;
    Term wanted;
    for (TermReader reader(match); reader.next(wanted);) {
      const uint64_t bit = uint64_t{1} << static_cast<unsigned>(wanted.field);
      const std::optional<Term>& found = term(wanted.field);
      named |= bit;
      if (found && wanted.negated) held |= bit;
      if (found && found->ipv6 == wanted.ipv6 && wanted.holds(found->first))
        (wanted.negated ? excluded : held) |= bit;
    }
    return malformed_ == Malformed::No && named == held && excluded == 0;
  }

 private:
  Malformed malformed_ = Malformed::No;
  HeaderOffsets offsets_{};
  std::array<std::optional<Term>, kFieldCount> fields_;
};

}  // namespace weir::test
