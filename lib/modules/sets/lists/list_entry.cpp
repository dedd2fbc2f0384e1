#include "weir/modules/sets/lists/list_entry.h"

#include <cctype>

#include "weir/base/text.h"
#include "weir/packet/address_text.h"

namespace weir {
namespace {

using sets::AnyRange;

constexpr size_t kLongestEntry = 128;

std::optional<AnyRange> parse_one_address(std::string_view text) {
  if (const auto address = parse_ipv4(text)) return AnyRange{*address, *address, false};
  if (text.find(':') == std::string_view::npos) return std::nullopt;
  if (const auto address = parse_ipv6(text)) return AnyRange{*address, *address, true};
  return std::nullopt;
}

bool is_mapped_ipv4(FieldValue address) { return address >> 32 == 0xffff; }

// Servers log IPv4 clients so, and no packet has such an address. The whole block stays IPv6: lists of bogons
// hold it, and do not mean all of IPv4.
std::optional<AnyRange> unmapped(std::optional<AnyRange> range) {
  if (!range || !is_mapped_ipv4(range->first) || !is_mapped_ipv4(range->last)) return range;
  const AnyRange plain{range->first & UINT32_MAX, range->last & UINT32_MAX, false};
  return plain.is_everything() ? range : plain;
}

std::optional<AnyRange> parse_prefix(std::string_view address, std::string_view mask) {
  const std::optional<AnyRange> range = parse_one_address(address);
  if (!range) return std::nullopt;
  std::optional<uint64_t> length = parse_number(mask);
  if (const auto netmask = length ? std::nullopt : parse_one_address(mask);
      netmask && netmask->ipv6 == range->ipv6) {
    length = prefix_length(netmask->first, range->bits());
  }
  if (!length || *length > range->bits()) return std::nullopt;
  if (is_mapped_ipv4(range->first) && *length < 96) return std::nullopt;
  return widen_to(*range, static_cast<unsigned>(*length));
}

std::optional<AnyRange> parse_host(std::string_view text) {
  std::optional<AnyRange> host = parse_one_address(text);
  if (const size_t colon = text.rfind(':'); !host && colon != std::string_view::npos && colon > 1) {
    const std::string_view address = text.substr(0, colon);
    if (parse_number(text.substr(colon + 1)).value_or(UINT32_MAX) > UINT16_MAX) return std::nullopt;
    if (address.front() == '[' && address.back() == ']') {
      host = parse_one_address(address.substr(1, address.size() - 2));
    } else if (parse_ipv4(address)) {
      host = parse_one_address(address);
    }
  }
  return host;
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }

std::optional<FieldValue> parse_decimal_address(std::string_view text) {
  if (text.empty()) return std::nullopt;
  FieldValue value = 0;
  for (const char c : text) {
    if (!is_digit(c) || value > (low_bits(128) - (c - '0')) / 10) return std::nullopt;
    value = value * 10 + (c - '0');
  }
  return value;
}

bool holds_dotted_quad(std::string_view text) {
  unsigned dots = 0;
  bool after_digit = false;
  for (const char c : text) {
    if (c == '[' || c == ']') continue;
    if (is_digit(c) && dots == 3) return true;
    if (!is_digit(c)) dots = c == '.' && after_digit ? dots + 1 : 0;
    after_digit = is_digit(c);
  }
  return false;
}

}  // namespace

std::string_view trim_blanks(std::string_view text) {
  while (!text.empty() && (text.front() == ' ' || text.front() == '\t')) text.remove_prefix(1);
  while (!text.empty() && (text.back() == ' ' || text.back() == '\t')) text.remove_suffix(1);
  return text;
}

std::optional<AnyRange> parse_entry(std::string_view text) {
  text = trim_blanks(text);
  if (text.size() > kLongestEntry) return std::nullopt;
  // Threat reports write 192.0.2[.]1, so that nobody clicks it.
  if (const size_t dot = text.find("[.]"); dot != std::string_view::npos)
    return parse_entry(std::string(text).replace(dot, 3, "."));

  const size_t split =
      std::find_if(text.begin(), text.end(), [](char c) { return c == '/' || c == '-'; }) - text.begin();
  if (split == text.size()) return unmapped(parse_host(text));
  const std::string_view left = trim_blanks(text.substr(0, split));
  const std::string_view right = trim_blanks(text.substr(split + 1));
  if (text[split] == '/') return unmapped(parse_prefix(left, right));
  const auto first = parse_one_address(left);
  const auto last = parse_one_address(right);
  if (!first || !last || first->ipv6 != last->ipv6 || first->first > last->first) return std::nullopt;
  return unmapped(AnyRange{first->first, last->first, first->ipv6});
}

std::optional<AnyRange> parse_single_address(std::string_view text) {
  return text.find_first_of("/-") == std::string_view::npos ? parse_entry(text) : std::nullopt;
}

std::optional<AnyRange> join_prefix(std::string_view address, std::string_view length) {
  const std::optional<uint64_t> bits = parse_length(length);
  if (!bits) return std::nullopt;
  const size_t slash = address.find('/');
  const auto prefix =
      parse_entry(std::string(address.substr(0, slash)).append("/").append(std::to_string(*bits)));
  // Some tables give the length in both places.
  return slash == std::string_view::npos || prefix == parse_entry(address) ? prefix : std::nullopt;
}

std::optional<AnyRange> join_range(std::string_view first, std::string_view last) {
  return parse_entry(std::string(first).append("-").append(last));
}

std::optional<AnyRange> parse_decimal_range(std::string_view first, std::string_view last) {
  constexpr uint32_t kEndOfNetworkZero = 0xffffff;  // anything lower is more likely a port or a count
  const auto from = parse_decimal_address(first);
  const auto to = parse_decimal_address(last);
  if (!from || !to || *from > *to || *to < kEndOfNetworkZero) return std::nullopt;
  return unmapped(AnyRange{*from, *to, *to > UINT32_MAX});
}

bool holds_address(std::string_view text) {
  if (holds_dotted_quad(text)) return true;
  if (text.find(':') == std::string_view::npos) return false;
  const auto ends_word = [](unsigned char c) { return c != ':' && std::isalnum(c) == 0; };
  while (!text.empty()) {
    const std::string_view word(text.begin(), std::find_if(text.begin(), text.end(), ends_word));
    if (word.size() > 2 && resembles_address(word) &&
        (parse_ipv6(word) || word.find("::") != std::string_view::npos))
      return true;
    text.remove_prefix(std::min(word.size() + 1, text.size()));
  }
  return false;
}

bool is_garbled_address(std::string_view text) {
  const auto is_stray = [](unsigned char c) { return (c < ' ' && c != '\t') || c > '~'; };
  if (std::none_of(text.begin(), text.end(), is_stray)) return false;
  std::string clean(text);
  std::erase_if(clean, is_stray);
  if (resembles_address(clean)) return true;
  const std::string_view word = text.substr(0, text.find_first_of(" \t,;|"));
  const auto* const start = std::find_if_not(word.begin(), word.end(), is_stray);
  const std::string_view address(start, std::find_if(start, word.end(), is_stray));
  return address != word && resembles_address(address);
}

bool is_netmask(std::string_view text) { return parse_length(text) && parse_one_address(text); }

AnyRange widen_to(const AnyRange& range, unsigned length) {
  const FieldValue open = low_bits(range.bits() - length);
  return {range.first & ~open, range.last | open, range.ipv6};
}

std::optional<uint64_t> parse_length(std::string_view text) {
  if (text.size() > kLongestEntry) return std::nullopt;
  if (text.starts_with('/')) text.remove_prefix(1);
  // Spreadsheets and data frames write 24.0.
  const size_t point = text.find('.');
  const bool is_whole =
      point == std::string_view::npos || text.find_first_not_of('0', point + 1) == std::string_view::npos;
  if (const auto number = parse_number(is_whole ? text.substr(0, point) : text)) return number;
  const auto mask = parse_one_address(text);
  if (!mask || mask->first >> (mask->bits() - 8) != 0xff) return std::nullopt;
  return prefix_length(mask->first, mask->bits());
}

bool resembles_address(std::string_view text) {
  const auto count = [&](char c) { return std::count(text.begin(), text.end(), c); };
  return text.find_first_not_of("0123456789abcdefABCDEF.:/-* ") == std::string_view::npos &&
         (count('.') >= 2 || count(':') >= 3 || text.find("::") != std::string_view::npos);
}

std::string explain_bad_entry(std::string_view text) {
  const std::string quoted = quote_for_message(text);
  if (is_garbled_address(text)) return quoted + ": " + std::string(kGarbledAddress);
  const size_t split = text.find_first_of("/-");
  const auto left = parse_one_address(trim_blanks(text.substr(0, split)));
  if (!left || split == std::string_view::npos)
    return quoted +
           " is not an address, a prefix or a range, such as 192.0.2.1, 2001:db8::/32 or 192.0.2.1-192.0.2.9";
  if (text[split] == '/')
    return quoted + " needs a length from " + (is_mapped_ipv4(left->first) ? "96" : "0") + " to " +
           std::to_string(left->bits()) + ", or a netmask without gaps";
  return quoted + " needs a whole address of the same family as its end, no lower than its start";
}

}  // namespace weir
