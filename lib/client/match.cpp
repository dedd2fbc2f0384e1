#include "weir/client/match.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>

#include "weir/base/error.h"
#include "weir/base/text.h"
#include "weir/client/wire.h"
#include "weir/packet/match.h"

namespace weir::client {
namespace {

// Of a term that append_term wrote.
size_t term_size(const char* term) {
  const auto form = static_cast<Term::Form>(term[1] & ~(kIpv6Form | kNegatedForm) & 0xff);
  if (form == Term::Form::Name) return 3 + static_cast<uint8_t>(term[2]);
  const size_t operand =
      (term[1] & kIpv6Form) != 0 ? 16 : (field_info(static_cast<Field>(term[0])).bits + 7) / 8;
  return 2 + operand * (form == Term::Form::Exact ? 1 : 2);
}

void require_prefix(Field field, unsigned bits, unsigned length) {
  if (static_cast<unsigned>(field) >= kFieldCount || !is_ip_address(field_info(field).syntax)) {
    throw InputError("only src_ip, dst_ip, arp_sip and arp_tip take a prefix");
  }
  if (length > bits) throw InputError(fmt::format("the prefix length is {}; the most is {}", length, bits));
}

constexpr uint8_t form_code(Term::Form form) { return static_cast<uint8_t>(form); }

}  // namespace

inline char* Match::make_room(size_t size) {
  if (buffer_.size() < used_ + size) buffer_.resize(2 * (used_ + size));
  return &buffer_[used_];
}

// Moves the term that has been written behind the others to its place.
inline Match& Match::take_in(Field field, size_t size) {
  if ((negated_ >> static_cast<unsigned>(field) & 1) != 0) buffer_[used_ + 1] |= kNegatedForm;
  if (used_ == 0 || field >= last_) {
    last_ = field;
  } else {
    char* place = buffer_.data();
    while (static_cast<Field>(*place) <= field) place += term_size(place);
    std::rotate(place, &buffer_[used_], &buffer_[used_ + size]);
  }
  used_ += size;
  return *this;
}

Match& Match::add_term(const Term& term) {
  buffer_.resize(used_);
  append_term(buffer_, term);
  return take_in(term.field, buffer_.size() - used_);
}

// Gives append_term's bytes several times as fast, and leaves it ip_flags and every case that it would
// refuse.
[[gnu::always_inline]] inline Match& Match::add_number(Field field, uint8_t form_number, uint64_t first,
                                                       uint64_t second) {
  auto form = static_cast<Term::Form>(form_number);
  const bool is_number =
      field != Field::InPort && field != Field::IpFlags && static_cast<unsigned>(field) < kFieldCount;
  const unsigned bits = is_number ? field_info(field).bits : 0;
  if (!is_number || (first | second) >> bits != 0 || (form == Term::Form::Range && first > second)) {
    return add_term({.field = field, .form = form, .first = first, .second = second});
  }
  if (form == Term::Form::Masked) first &= second;
  if (second == (form == Term::Form::Masked ? low_bits(bits) : first)) form = Term::Form::Exact;

  const unsigned size = (bits + 7) / 8;
  char* const out = make_room(2 + 2 * sizeof(uint64_t));
  out[0] = static_cast<char>(field);
  out[1] = static_cast<char>(form);
  wire::put(out + 2, __builtin_bswap64(first << (64 - 8 * size)));
  if (form == Term::Form::Exact) return take_in(field, 2 + size);
  wire::put(out + 2 + size, __builtin_bswap64(second << (64 - 8 * size)));
  return take_in(field, 2 + 2 * size);
}

Match& Match::equals(Field field, uint64_t value) {
  return add_number(field, form_code(Term::Form::Exact), value, 0);
}

Match& Match::masked(Field field, uint64_t value, uint64_t mask) {
  return add_number(field, form_code(Term::Form::Masked), value, mask);
}

Match& Match::range(Field field, uint64_t low, uint64_t high) {
  return add_number(field, form_code(Term::Form::Range), low, high);
}

Match& Match::prefix(Field field, const in_addr& address, unsigned length) {
  require_prefix(field, 32, length);
  return masked(field, ntohl(address.s_addr), static_cast<uint32_t>(~low_bits(32 - length)));
}

Match& Match::prefix(Field field, const in6_addr& address, unsigned length) {
  require_prefix(field, 128, length);
  FieldValue value = 0;
  for (const uint8_t byte : address.s6_addr) value = value << 8 | byte;
  return add_term({field, Term::Form::Masked, true, value, ~low_bits(128 - length)});
}

Match& Match::prefix(Field field, std::string_view text) {
  const size_t slash = text.find('/');
  const std::string address(text.substr(0, slash));
  const bool ipv6 = address.find(':') != std::string::npos;
  const std::optional<uint64_t> length =
      slash == std::string_view::npos ? (ipv6 ? 128 : 32) : parse_number(text.substr(slash + 1));
  if (length && *length <= 128 && address.find('\0') == std::string::npos) {
    if (in_addr v4{}; inet_pton(AF_INET, address.c_str(), &v4) == 1) return prefix(field, v4, *length);
    if (in6_addr v6{}; inet_pton(AF_INET6, address.c_str(), &v6) == 1) return prefix(field, v6, *length);
  }
  throw InputError(fmt::format("{} is not an address or a prefix, such as 192.0.2.0/24 or 2001:db8::/32",
                               quote_for_message(text)));
}

Match& Match::in_port(std::string_view name) {
  return add_term({.field = Field::InPort, .form = Term::Form::Name, .name = name});
}

Match& Match::in_set(Field field, std::string_view name) {
  if (field != Field::SrcIp && field != Field::DstIp) throw InputError("only src_ip and dst_ip take a set");
  return add_term({.field = field, .form = Term::Form::Name, .name = name});
}

Match& Match::negate(Field field) {
  if (static_cast<unsigned>(field) >= kFieldCount) throw InputError("the match names an unknown field");
  negated_ |= uint64_t{1} << static_cast<unsigned>(field);
  for (size_t at = 0; at < used_; at += term_size(&buffer_[at])) {
    if (static_cast<Field>(buffer_[at]) == field) buffer_[at + 1] |= kNegatedForm;
  }
  return *this;
}

Match& Match::clear() noexcept {
  negated_ = 0;
  used_ = 0;
  return *this;
}

}  // namespace weir::client
