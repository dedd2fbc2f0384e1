#include "weir/cls/bpf/map_text.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>

#include "weir/base/error.h"
#include "weir/base/text.h"

namespace weir::bpf {
namespace {

// Any key or value can be written in hex, even bytes that a program stored where text was declared.
constexpr std::string_view kHexPrefix = "hex:";

std::optional<Bytes> read_hex(std::string_view digits) {
  Bytes datum;
  for (; digits.size() >= 2; digits.remove_prefix(2)) {
    const std::optional<uint64_t> byte = parse_number("0x" + std::string(digits.substr(0, 2)));
    if (!byte) return std::nullopt;
    datum += static_cast<char>(*byte);
  }
  return digits.empty() ? std::optional(datum) : std::nullopt;
}

std::optional<Bytes> read_datum(DatumType type, std::string_view text) {
  if (text.starts_with(kHexPrefix)) return read_hex(text.substr(kHexPrefix.size()));
  if (type.format == WEIR_AS_HEX || text.find('\0') != std::string_view::npos) return std::nullopt;
  Bytes datum(type.size, '\0');
  if (type.format == WEIR_AS_TEXT) {
    if (text.size() >= type.size) return std::nullopt;
    text.copy(datum.data(), text.size());
  } else if (type.format == WEIR_AS_NUMBER) {
    const std::optional<uint64_t> number = parse_number(text);
    if (!number || *number > UINT64_MAX >> (64 - 8 * type.size)) return std::nullopt;
    std::memcpy(datum.data(), &*number, type.size);
  } else if (inet_pton(type.format == WEIR_AS_IPV4 ? AF_INET : AF_INET6, std::string(text).c_str(),
                       datum.data()) != 1) {
    return std::nullopt;
  }
  return datum;
}

bool is_plain_text(std::string_view text) {
  return !text.starts_with(kHexPrefix) &&
         std::all_of(text.begin(), text.end(), [](char c) { return c >= ' ' && c <= '~'; });
}

}  // namespace

Bytes DatumType::parse(std::string_view text) const {
  const std::optional<Bytes> datum = read_datum(*this, text);
  if (!datum || datum->size() != size)
    throw InputError(fmt::format("found {}; expected {}", quote_for_message(text), describe()));
  return *datum;
}

std::string DatumType::print(ByteView datum) const {
  if (format == WEIR_AS_NUMBER) {
    uint64_t number = 0;
    std::memcpy(&number, datum.data(), size);
    return std::to_string(number);
  }
  if (format == WEIR_AS_IPV4 || format == WEIR_AS_IPV6) {
    char address[INET6_ADDRSTRLEN];
    return inet_ntop(format == WEIR_AS_IPV4 ? AF_INET : AF_INET6, datum.data(), address, sizeof address);
  }
  const std::string_view text = datum.substr(0, datum.find_last_not_of('\0') + 1);
  if (format == WEIR_AS_TEXT && text.size() < size && is_plain_text(text)) return std::string(text);
  std::string digits(kHexPrefix);
  for (const char byte : datum) digits += fmt::format("{:02x}", static_cast<uint8_t>(byte));
  return digits;
}

std::string DatumType::describe() const {
  switch (format) {
    case WEIR_AS_NUMBER:
      return fmt::format("a number of {} bits", 8 * size);
    case WEIR_AS_TEXT:
      return fmt::format("text of up to {} bytes", size - 1);
    case WEIR_AS_IPV4:
      return "an IPv4 address";
    case WEIR_AS_IPV6:
      return "an IPv6 address";
    default:
      return fmt::format("'{}' and {} digits", kHexPrefix, 2 * size);
  }
}

Bytes parse_map_key(const weir_map& shape, std::string_view text) {
  Bytes key = DatumType::key_of(shape).parse(text);
  if (shape.kind == WEIR_ARRAY && load_unaligned<uint32_t>(key.data()) >= shape.capacity)
    throw InputError(
        fmt::format("found {}; expected an index below {}", quote_for_message(text), shape.capacity));
  return key;
}

RuleMap::Summary NamedMap::summary() const {
  const weir_map& shape = map_.shape();
  Bytes key(shape.key_size, '\0');
  uint32_t entries = 0;
  for (Map::Entry entry = 0; entry < map_.entry_limit(); ++entry)
    entries += map_.read_key(entry, key.data()) ? 1 : 0;
  return {name_,
          shape.kind == WEIR_HASH ? "hash" : "array",
          DatumType::key_of(shape).describe(),
          DatumType::value_of(shape).describe(),
          entries,
          shape.capacity};
}

std::string NamedMap::print_value(Map::Entry entry) const {
  Bytes value(map_.shape().value_size, '\0');
  map_.read_value(entry, value.data());
  return DatumType::value_of(map_.shape()).print(value);
}

void NamedMap::for_each(const std::function<void(const std::string& key, const std::string& value)>& visit) {
  Bytes key(map_.shape().key_size, '\0');
  for (Map::Entry entry = 0; entry < map_.entry_limit(); ++entry) {
    if (map_.read_key(entry, key.data()))
      visit(DatumType::key_of(map_.shape()).print(key), print_value(entry));
  }
}

std::optional<std::string> NamedMap::get(std::string_view key) {
  const Map::Entry entry = map_.find(parse_map_key(map_.shape(), key).data());
  return entry != Map::kNone ? std::optional(print_value(entry)) : std::nullopt;
}

void NamedMap::set(std::string_view key, std::string_view value) {
  const Bytes key_bytes = parse_map_key(map_.shape(), key);
  if (map_.update(key_bytes.data(), DatumType::value_of(map_.shape()).parse(value).data(), WEIR_ANY) ==
      WEIR_DONE)
    return;
  throw InputError(
      fmt::format("the map {} is full, with {} entries", quote_for_message(name_), map_.shape().capacity));
}

bool NamedMap::erase(std::string_view key) {
  return map_.erase(parse_map_key(map_.shape(), key).data()) == WEIR_DONE;
}

}  // namespace weir::bpf
