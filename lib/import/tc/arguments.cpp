#include "weir/import/tc/arguments.h"

#include <fmt/core.h>

#include <charconv>

#include "weir/base/text.h"
#include "weir/packet/address_text.h"
#include "weir/packet/value_names.h"

namespace weir::tc {
namespace {

// Beside those that weir's own rules know.
constexpr NamedValue kProtocolNames[] = {{"all", kAllProtocols}, {"x25", 0x0805},      {"atalk", 0x809b},
                                         {"aarp", 0x80f3},       {"ipx", 0x8137},      {"tipc", 0x88ca},
                                         {"profinet", 0x8892},   {"ethercat", 0x88a4}, {"aoe", 0x88a2},
                                         {"teb", 0x6558},        {"cfm", 0x8902}};

}  // namespace

std::pair<std::string_view, std::optional<std::string_view>> split_at(std::string_view text, char separator) {
  const size_t at = text.find(separator);
  return {text.substr(0, at),
          at == std::string_view::npos ? std::nullopt : std::optional(text.substr(at + 1))};
}

std::string_view Arguments::peek() const {
  if (rest_.empty()) return {};
  if (!rest_[0].known) {
    throw InputError(fmt::format("cannot tell the value of {} without running the script; set it plainly, as "
                                 "in DEV=eth0, or give the script's arguments behind its name",
                                 quote_for_message(rest_[0].text)),
                     rest_[0].at);
  }
  return rest_[0].text;
}

std::string_view Arguments::next(std::string_view what) {
  if (rest_.empty()) fail(fmt::format("expected {} after {}", what, quote_for_message(last_->text)));
  const std::string_view word = peek();
  last_ = rest_.data();
  rest_ = rest_.subspan(1);
  return word;
}

bool Arguments::take(std::string_view keyword) { return abbreviates(peek(), keyword) && !next("").empty(); }
bool Arguments::take_exact(std::string_view keyword) { return peek() == keyword && !next("").empty(); }

void Arguments::fail(const std::string& message) const { throw InputError(message, last_->at); }

void Arguments::refuse_next(std::string_view where) {
  const std::string_view word = next(where);
  fail(fmt::format("weir cannot express {} as {}", quote_for_message(word), where));
}

uint32_t Arguments::to_number(std::string_view text, Base base, uint32_t most) const {
  const bool marked = base != Base::Decimal && (text.starts_with("0x") || text.starts_with("0X"));
  const std::string_view digits = text.substr(marked ? 2 : 0);
  uint32_t value = 0;
  const auto [end, error] =
      std::from_chars(digits.begin(), digits.end(), value, marked || base == Base::Hex ? 16 : 10);
  if (error != std::errc() || end != digits.end() || value > most) {
    fail(fmt::format("{} is not a {}number from 0 to {}", quote_for_message(text),
                     base == Base::Hex ? "hex " : "",
                     base == Base::Hex ? fmt::format("{:x}", most) : std::to_string(most)));
  }
  if (base == Base::AsInC && !marked && text[0] == '0' && value > 7)
    fail(fmt::format("tc reads {} as octal; write the number meant, without the leading zero", text));
  return value;
}

int Arguments::to_offset(std::string_view text) const {
  const bool negative = text.starts_with('-');
  const auto size = static_cast<int>(to_number(text.substr(negative ? 1 : 0), Base::AsInC, 32000));
  return negative ? -size : size;
}

uint64_t Arguments::to_mac(std::string_view text) const {
  uint64_t address = 0;
  std::optional<std::string_view> rest = text;
  for (int bytes = 1; bytes <= 6; ++bytes) {
    const auto [byte, after] = split_at(*rest, ':');
    if (after.has_value() == (bytes == 6)) fail(quote_for_message(text) + " is not a MAC address");
    address = address << 8 | to_number(byte, Base::Hex, 0xff);
    rest = after;
  }
  return address;
}

// tc fills in missing bytes at the end: 10.1 is 10.1.0.0.
uint32_t Arguments::to_ipv4(std::string_view text) const {
  uint32_t address = 0;
  std::optional<std::string_view> rest = text;
  for (int shift = 24; rest; shift -= 8) {
    if (shift < 0 || text.find(':') != std::string_view::npos)
      fail(quote_for_message(text) + " is not an IPv4 address");
    const auto [byte, after] = split_at(*rest, '.');
    address |= to_number(byte, Base::AsInC, 0xff) << shift;
    rest = after;
  }
  return address;
}

Prefix Arguments::prefix(bool ipv6) {
  const auto [text, length_text] = split_at(next("an address"), '/');
  if (!length_text && (text == "any" || text == "all" || text == "default")) return {0, 0};
  const unsigned bits = ipv6 ? 128 : 32;
  const std::optional<FieldValue> address = ipv6 ? parse_ipv6(text) : to_ipv4(text);
  if (!address) fail(quote_for_message(text) + " is not an IPv6 address");
  std::optional<unsigned> length = bits;
  if (length_text) {
    length = length_text->find('.') != std::string_view::npos ? prefix_length(to_ipv4(*length_text), 32)
                                                              : to_number(*length_text, Base::AsInC, bits);
  }
  if (!length) fail("the netmask is not that of a prefix");
  return {*address & prefix_mask(*length, bits), prefix_mask(*length, bits)};
}

uint16_t Arguments::protocol() {
  const std::string_view name = next("a protocol");
  for (const auto names : {std::span<const NamedValue>(kProtocolNames), value_names(Syntax::EtherType)}) {
    if (const NamedValue* known = find_name(names, name)) return known->value;
  }
  const uint64_t type = parse_number(name).value_or(0);
  if (type != kAllProtocols && (type < 0x600 || type > 0xffff))
    fail(fmt::format("weir cannot express the protocol {}; give all, or an EtherType",
                     quote_for_message(name)));
  return to_number(name, Base::AsInC, 0xffff);
}

uint32_t Arguments::class_id() {
  const auto [major, minor] = split_at(next("a class id"), ':');
  if (!minor) return major == "root" ? ~0U : major == "none" ? 0 : to_number(major, Base::Hex, ~0U);
  const auto half = [&](std::string_view text) {
    return text.empty() ? 0 : to_number(text, Base::Hex, 0xffff);
  };
  return half(major) << 16 | half(*minor);
}

}  // namespace weir::tc
