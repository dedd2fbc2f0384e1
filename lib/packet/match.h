// A flower match: a run of terms, in field order. Terms on one field are alternatives; every field that is
// named must hold. No terms match every packet. A field's terms may be negated, all or none of them: the
// field then holds for a packet that has it and meets none of them. The same bytes are stored and sent on the
// control socket:
//
//   field:u8  form:u8 (+0x80 for IPv6, +0x40 if negated)  operands
//
// Exact has one operand, Masked and Range have two, each big-endian in the field's width rounded up to whole
// bytes. Name has a length byte and that much text.
//
// In ip_flags, Exact and Range speak of the bits kPlainIpFlags alone.
#pragma once

#include <optional>
#include <span>

#include "weir/base/bytes.h"
#include "weir/packet/fields.h"

namespace weir {

__extension__ using FieldValue = unsigned __int128;

inline constexpr size_t kMaxMatchBytes = size_t{4} << 20;

constexpr FieldValue low_bits(unsigned count) {
  return count >= 128 ? ~FieldValue{0} : (FieldValue{1} << count) - 1;
}

inline constexpr unsigned kPlainIpFlags = kFlagFragment | kFlagFirstFragment;

// What is added to a term's form byte.
inline constexpr uint8_t kIpv6Form = 0x80;
inline constexpr uint8_t kNegatedForm = 0x40;

struct Term {
  enum class Form : uint8_t { Exact, Masked, Range, Name };

  Field field = Field::InPort;
  Form form = Form::Exact;
  bool ipv6 = false;      // for src_ip and dst_ip
  FieldValue first = 0;   // the value, or the range's low end
  FieldValue second = 0;  // the mask, or the range's high end
  std::string_view name;  // of in_port's port, or of a set on src_ip or dst_ip
  bool negated = false;

  // A set holds addresses of both families, and `ipv6` is false. See cls/sets/address_set.h.
  bool names_set() const { return form == Form::Name && field != Field::InPort; }

  constexpr unsigned bits() const { return ipv6 ? 128 : field_info(field).bits; }

  // Where the key has those bits, the most significant first.
  constexpr std::span<const KeySlice> slices() const {
    const FieldInfo& info = field_info(field);
    size_t count = 1;
    for (unsigned taken = info.slices[0].bits; taken < bits(); ++count) taken += info.slices[count].bits;
    return std::span(info.slices).first(count);
  }

  // Not for a Name. They speak of the values that the term names, whether or not it is negated.
  bool holds(FieldValue value) const {
    if (form == Form::Range) return first <= value && value <= second;
    return form == Form::Exact ? value == first : (value & second) == (first & second);
  }
  FieldValue highest() const {
    if (form == Form::Masked) return first | (low_bits(bits()) & ~second);
    return form == Form::Range ? second : first;
  }
};

// Appends `term` in its simplest form, so that equal meanings have equal bytes: a full mask or a range of one
// value becomes Exact, and value bits outside the mask are cleared. Append in field order. Throws InputError
// if the term is not valid for its field.
void append_term(Bytes& match, const Term& term);

// The start of a sound match, up to its first term on a note. Every packet that meets the match meets this.
ByteView frame_terms(ByteView match);
inline bool reads_notes(ByteView match) { return frame_terms(match).size() != match.size(); }

// Reads the terms of a match, which need not be trusted.
class TermReader {
 public:
  explicit TermReader(ByteView match) : rest_(match) {}

  // False at the end. Throws InputError on damaged bytes. An Exact term gets its full mask in `second`, and
  // every term on ip_flags comes as Masked.
  bool next(Term& term);
  ByteView unread() const { return rest_; }

 private:
  ByteView take(size_t size);
  FieldValue take_value(size_t size);

  ByteView rest_;
  Field previous_ = Field::InPort;
  std::optional<bool> previous_negated_;
};

}  // namespace weir
