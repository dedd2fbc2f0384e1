#include "weir/packet/match.h"

#include <fmt/core.h>

#include <cstring>

#include "weir/base/error.h"

namespace weir {
namespace {

constexpr size_t kLongestTermName = 255;

[[noreturn]] void refuse_term(const Term& term, const char* reason) {
  throw InputError(fmt::format("{}: {}", field_info(term.field).name, reason));
}

[[gnu::always_inline]] inline void validate_term(const Term& term) {
  const Syntax syntax = field_info(term.field).syntax;
  if (term.ipv6 && syntax != Syntax::IpAddress) refuse_term(term, "it takes no IPv6 address");
  if (term.form == Term::Form::Name && syntax == Syntax::IpAddress) {
    if (term.ipv6 || term.name.empty()) refuse_term(term, "a set has a name, and no family");
  } else if ((term.form == Term::Form::Name) != (syntax == Syntax::PortName)) {
    refuse_term(term, syntax == Syntax::PortName ? "it takes a port's name" : "it takes a value, not a name");
  }
  if (term.name.size() > kLongestTermName) refuse_term(term, "the name is longer than 255 bytes");
  if (!term.ipv6 && (term.first | term.second) > (uint64_t{1} << term.bits()) - 1) {
    refuse_term(term, "the value is too large");
  }
  if (term.form == Term::Form::Range && term.first > term.second) {
    refuse_term(term, "the range ends before it starts");
  }
}

// Gives an exact value or a range of ip_flags the mask that it stands for.
[[gnu::noinline]] void mask_plain_ip_flags(Term& term) {
  const FieldValue highest = term.form == Term::Form::Range ? term.second : term.first;
  if (highest > kPlainIpFlags) refuse_term(term, "a value above 3 needs a mask");
  // Packets have the values 0, 1 and 3 there, so each range takes those that agree in some bits.
  FieldValue mask = kPlainIpFlags;
  if (term.first == 0 && highest != 0) mask = highest == kPlainIpFlags ? 0 : kFlagFirstFragment;
  if (term.first != 0 && term.first < highest && highest == kPlainIpFlags) mask = term.first;
  term.form = Term::Form::Masked;
  term.first &= mask;
  term.second = mask;
}

char* put_value(char* out, FieldValue value, size_t size) {
  // There is always room for eight bytes, and one store is quicker than a loop.
  const auto put = [](char* at, uint64_t bits) {
    bits = __builtin_bswap64(bits);
    std::memcpy(at, &bits, sizeof bits);
  };
  if (size <= 8) {
    put(out, static_cast<uint64_t>(value) << (64 - 8 * size));
  } else {
    put(out, static_cast<uint64_t>(value >> 64));
    put(out + 8, static_cast<uint64_t>(value));
  }
  return out + size;
}

}  // namespace

void append_term(Bytes& match, const Term& term) {
  if (static_cast<unsigned>(term.field) >= kFieldCount) throw InputError("the match names an unknown field");
  validate_term(term);
  Term::Form form = term.form;
  const bool is_ip_flags = term.field == Field::IpFlags;
  if (is_ip_flags && form != Term::Form::Masked) {
    Term masked = term;
    mask_plain_ip_flags(masked);
    return append_term(match, masked);
  }
  if (form == Term::Form::Masked && term.second == (is_ip_flags ? kPlainIpFlags : low_bits(term.bits())))
    form = Term::Form::Exact;
  if (form == Term::Form::Range && term.first == term.second) form = Term::Form::Exact;

  char head[2 + 2 * sizeof(FieldValue)] = {
      static_cast<char>(term.field),
      static_cast<char>(static_cast<uint8_t>(form) | (term.ipv6 ? kIpv6Form : 0) |
                        (term.negated ? kNegatedForm : 0))};
  char* end = head + 2;
  if (form == Term::Form::Name) {
    *end++ = static_cast<char>(term.name.size());
    match.append(head, end - head).append(term.name);
    return;
  }
  const size_t size = (term.bits() + 7) / 8;
  end = put_value(end, term.form == Term::Form::Masked ? term.first & term.second : term.first, size);
  if (form != Term::Form::Exact) end = put_value(end, term.second, size);
  match.append(head, end - head);
}

inline ByteView TermReader::take(size_t size) {
  if (rest_.size() < size) throw InputError("the match is cut off");
  const ByteView taken(rest_.data(), size);
  rest_.remove_prefix(size);
  return taken;
}

inline FieldValue TermReader::take_value(size_t size) {
  const ByteView bytes = take(size);
  if (size == 4) return load_be32(bytes.data());
  if (size == 2) return load_be16(bytes.data());
  FieldValue value = 0;
  for (const char byte : bytes) value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

bool TermReader::next(Term& term) {
  if (rest_.empty()) return false;
  const ByteView head = take(2);
  const auto form = static_cast<uint8_t>(head[1]);
  if (static_cast<uint8_t>(head[0]) >= kFieldCount) throw InputError("the match names an unknown field");
  term.field = static_cast<Field>(head[0]);
  term.form = static_cast<Term::Form>(form & ~(kIpv6Form | kNegatedForm));
  term.negated = (form & kNegatedForm) != 0;
  term.ipv6 = (form & kIpv6Form) != 0;
  if (term.form > Term::Form::Name) refuse_term(term, "the value has an unknown form");
  if (term.field < previous_) refuse_term(term, "the fields are out of order");
  if (term.field == previous_ && previous_negated_ == !term.negated)
    refuse_term(term, "either all its values are negated, or none");
  previous_ = term.field;
  previous_negated_ = term.negated;

  if (term.form == Term::Form::Name) {
    term.first = term.second = 0;
    term.name = take(static_cast<uint8_t>(take(1)[0]));
  } else {
    const size_t size = (term.bits() + 7) / 8;
    term.name = {};
    term.first = take_value(size);
    term.second = term.form == Term::Form::Exact ? low_bits(term.bits()) : take_value(size);
    if (term.form == Term::Form::Masked) term.first &= term.second;
  }
  validate_term(term);
  if (term.field == Field::IpFlags && term.form != Term::Form::Masked) [[unlikely]]
    mask_plain_ip_flags(term);
  return true;
}

ByteView frame_terms(ByteView match) {
  TermReader reader(match);
  Term term;
  while (!reader.unread().empty() && !is_note(static_cast<Field>(reader.unread()[0]))) reader.next(term);
  return match.substr(0, match.size() - reader.unread().size());
}

}  // namespace weir
