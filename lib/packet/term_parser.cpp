#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "weir/base/text.h"
#include "weir/packet/address_text.h"
#include "weir/packet/ct_state.h"
#include "weir/packet/term_text.h"
#include "weir/packet/value_names.h"

namespace weir {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_decimal(std::string_view text) {
  return !text.empty() && std::all_of(text.begin(), text.end(), is_digit);
}

std::string_view without_blanks(std::string_view text) {
  while (!text.empty() && (text.front() == ' ' || text.front() == '\t')) text.remove_prefix(1);
  while (!text.empty() && (text.back() == ' ' || text.back() == '\t')) text.remove_suffix(1);
  return text;
}

// A MAC address may hold dashes itself, and then a range of two is split in the middle.
size_t find_range_dash(std::string_view text) {
  size_t at = text.find('-');
  if (at == kNowhere) return at;
  for (auto skip = std::count(text.begin(), text.end(), '-') / 2; skip > 0; --skip)
    at = text.find('-', at + 1);
  return at;
}

class TermParser {
 public:
  TermParser(Field field, const Node& node, PacketKinds possible)
      : node_(node), info_(field_info(field)), text_(without_blanks(node.text())), possible_(possible) {
    term_.field = field;
  }

  Term parse() {
    if (info_.syntax == Syntax::PortName)
      return {.field = term_.field, .form = Term::Form::Name, .name = node_.text()};
    if (text_.empty()) fail("the value is empty; give one, or leave the field out");
    term_.ipv6 = info_.syntax == Syntax::IpAddress && text_.find(':') != kNowhere;

    // These may be written as the Ethernet types that they stand for.
    if (const NamedValue* kind = info_.syntax == Syntax::TagKind ? find_name(names(), text_) : nullptr) {
      term_.first = kind->value;
    } else if (const size_t slash = text_.find('/'); slash != kNowhere) {
      masked(without_blanks(text_.substr(0, slash)), without_blanks(text_.substr(slash + 1)));
    } else if (const auto value = literal(text_)) {
      term_.first = *value;
    } else if (const NamedValue* named = find_name(names(), text_); named != nullptr && !is_tcp_flags()) {
      term_.first = named->value;
      if (named->mask != 0) set_mask(named->mask);
    } else if (info_.syntax == Syntax::ConnectionState && (text_[0] == '+' || text_[0] == '-')) {
      connection_flags();
    } else if (is_tcp_flags() && !is_digit(text_[0])) {
      named_tcp_flags();
    } else if (const size_t dash = find_range_dash(text_); dash != kNowhere && is_range(dash)) {
      range(without_blanks(text_.substr(0, dash)), without_blanks(text_.substr(dash + 1)));
    } else {
      fail_value(text_);
    }
    if (term_.field == Field::IpFlags && term_.form != Term::Form::Masked && term_.highest() > kPlainIpFlags)
      fail(fmt::format("{} needs a mask, being above 3; or write names, as in nofrag/df",
                       quote_for_message(text_)));
    return term_;
  }

 private:
  bool is_tcp_flags() const { return info_.syntax == Syntax::TcpFlags; }
  bool is_ip() const { return is_ip_address(info_.syntax); }
  bool is_address() const { return is_ip() || info_.syntax == Syntax::Mac; }

  std::span<const NamedValue> names() const {
    if (info_.syntax != Syntax::IcmpType) return value_names(info_.syntax);
    const PacketKinds icmp = possible_ & kinds::kWithIcmp;
    if ((icmp & kinds::kIpv4) == 0 && icmp != 0) return icmpv6_type_names();
    return (icmp & kinds::kIpv6) == 0 ? value_names(Syntax::IcmpType) : std::span<const NamedValue>();
  }

  std::optional<FieldValue> literal(std::string_view text) const {
    if (term_.ipv6) return parse_ipv6(text);
    if (is_ip()) {
      if (const auto address = parse_ipv4(text)) return *address;
    } else if (is_address()) {
      if (const auto address = parse_mac(text)) return *address;
    }
    // An address may be a hex number. A decimal one is more likely a slip.
    if (is_address() && is_decimal(text)) return std::nullopt;
    const auto number = parse_number(text);
    if (!number || *number > low_bits(info_.bits)) return std::nullopt;
    return *number;
  }

  std::optional<FieldValue> literal_or_name(std::string_view text) const {
    if (const auto value = literal(text)) return value;
    const NamedValue* named = find_name(names(), text);
    if (named == nullptr || named->mask != 0) return std::nullopt;
    return named->value;
  }

  FieldValue operand(std::string_view text) const {
    if (is_tcp_flags() && !text.empty() && !is_digit(text[0])) return joined_tcp_flags(text);
    const auto value = literal_or_name(text);
    if (!value) fail_value(text.empty() ? text_ : text);
    return *value;
  }

  // A misspelt name with a dash in it is better reported whole.
  bool is_range(size_t dash) const {
    return literal_or_name(without_blanks(text_.substr(0, dash))) ||
           literal_or_name(without_blanks(text_.substr(dash + 1)));
  }

  void range(std::string_view low, std::string_view high) {
    term_.form = Term::Form::Range;
    term_.first = operand(low);
    term_.second = operand(high);
    if (term_.first > term_.second) {
      fail(fmt::format("the range {} ends before it starts; write {}-{}", quote_for_message(text_), high,
                       low));
    }
  }

  void set_mask(FieldValue mask) {
    term_.form = Term::Form::Masked;
    term_.second = mask;
  }

  void masked(std::string_view value, std::string_view mask) {
    if (info_.syntax == Syntax::FragmentFlags && !parse_number(value)) return fragment_flags();
    term_.first = operand(value);
    if (!is_address() || !is_decimal(mask)) return set_mask(operand(mask));
    const auto length = parse_number(mask);
    if (!length || *length > term_.bits()) {
      fail(fmt::format("the prefix {} is too long; the most is /{}", quote_for_message(text_), term_.bits()));
    }
    set_mask(prefix_mask(static_cast<unsigned>(*length), term_.bits()));
  }

  // As in tc, where frag/nofirstfrag asks for both.
  void fragment_flags() {
    set_mask(0);
    for (size_t start = 0; start <= text_.size();) {
      const size_t end = std::min(text_.find('/', start), text_.size());
      const NamedValue& flag = known_name(without_blanks(text_.substr(start, end - start)));
      if (((term_.first ^ flag.value) & term_.second & flag.mask) != 0)
        fail(fmt::format("no packet can match {}; for either, write a list", quote_for_message(text_)));
      term_.first |= flag.value;
      term_.second |= flag.mask;
      start = end + 1;
    }
  }

  uint64_t joined_tcp_flags(std::string_view text) const {
    uint64_t flags = 0;
    for (size_t start = 0; start <= text.size();) {
      const size_t end = std::min(text.find_first_of("|+,", start), text.size());
      flags |= known_name(without_blanks(text.substr(start, end - start))).value;
      start = end + 1;
    }
    return flags;
  }

  void named_tcp_flags() {
    if (text_[0] != '+' && text_[0] != '-') {
      // The ECN flags stay open, or `syn` would miss every client that offers ECN.
      constexpr uint64_t kFinToUrg = 0x3f;
      term_.first = joined_tcp_flags(text_);
      return set_mask(kFinToUrg | term_.first);
    }
    uint64_t set = 0;
    uint64_t clear = 0;
    for (size_t sign = 0; sign < text_.size();) {
      const size_t end = std::min(text_.find_first_of("+-", sign + 1), text_.size());
      const uint64_t flag = known_name(without_blanks(text_.substr(sign + 1, end - sign - 1))).value;
      if (flag == 0) fail("none takes no sign; write it alone");
      (text_[sign] == '+' ? set : clear) |= flag;
      sign = end;
    }
    if ((set & clear) != 0) fail(fmt::format("no packet can match {}", quote_for_message(text_)));
    term_.first = set;
    set_mask(set | clear);
  }

  void connection_flags() {
    try {
      term_ = parse_ct_flags(text_);
    } catch (const InputError& error) {
      fail(error.what());
    }
  }

  const NamedValue& known_name(std::string_view name) const {
    const NamedValue* named = find_name(names(), name);
    if (named == nullptr) fail_name(name);
    return *named;
  }

  [[noreturn]] void fail(const std::string& message) const {
    node_.fail(fmt::format("{}: {}", info_.name, message));
  }

  [[noreturn]] void fail_name(std::string_view name) const {
    std::vector<std::string_view> choices;
    for (const NamedValue& known : names()) choices.push_back(known.name);
    fail(fmt::format("unknown name {}{}", quote_for_message(name), suggest(name, choices)));
  }

  [[noreturn]] void fail_value(std::string_view text) const {
    const std::string quoted = quote_for_message(text);
    if (text.find(',') != kNowhere) fail(fmt::format("{} is not one value; write a list as [a, b]", quoted));
    if (equals_ignoring_case(text, "any") || text == "*") fail("to match any value, leave the field out");
    if (is_ip()) {
      const bool either = info_.syntax == Syntax::IpAddress;
      fail(fmt::format("{} is not an {} address; write it as 192.0.2.1 or 192.0.2.0/24{}", quoted,
                       term_.ipv6 ? "IPv6" : "IPv4", either ? ", or as 2001:db8::/32" : ""));
    }
    if (is_address()) fail(fmt::format("{} is not a MAC address; write it as 02:00:5e:10:00:01", quoted));
    const auto most = static_cast<uint64_t>(low_bits(info_.bits));
    if (is_decimal(text) || parse_number(text))
      fail(fmt::format("{} is too large; the most is {}", quoted, most));
    if (std::isalpha(static_cast<unsigned char>(text[0])) != 0) {
      if (!names().empty()) fail_name(text);
      if (info_.syntax == Syntax::IcmpType) {
        fail(
            fmt::format("ICMP and ICMPv6 number their types apart, so {} needs `ip_proto: icmp` or "
                        "`ip_proto: icmpv6` beside it",
                        quoted));
      }
    }
    fail(fmt::format("{} is not a number from 0 to {}, a range a-b or value/mask", quoted, most));
  }

  const Node& node_;
  const FieldInfo& info_;
  const std::string_view text_;
  const PacketKinds possible_;
  Term term_;
};

}  // namespace

Term parse_term(Field field, const Node& scalar, PacketKinds possible) {
  return TermParser(field, scalar, possible).parse();
}

}  // namespace weir
