#include "weir/modules/balancer/spec.h"

#include <fmt/core.h>

#include "weir/base/error.h"
#include "weir/base/text.h"
#include "weir/packet/address_text.h"

namespace weir::balance {

std::optional<Address> Address::parse(std::string_view text) {
  if (const auto narrow = parse_ipv4(text)) return Address{.words = {*narrow}};
  const auto wide = parse_ipv6(text);
  if (!wide) return std::nullopt;
  Address address{.ipv6 = true};
  for (unsigned part = 0; part < 4; ++part)
    address.words[part] = static_cast<uint32_t>(*wide >> (96 - 32 * part));
  return address;
}

Address Address::from_wire(const void* bytes, bool is_ipv6) {
  Address address{.ipv6 = is_ipv6};
  for (size_t part = 0; part < (is_ipv6 ? 4U : 1U); ++part)
    address.words[part] = load_be32(static_cast<const uint8_t*>(bytes) + 4 * part);
  return address;
}

std::string Address::text() const {
  if (!ipv6) return print_ipv4(words[0]);
  FieldValue wide = 0;
  for (const uint32_t word : words) wide = wide << 32 | word;
  return print_ipv6(wide);
}

std::string Address::wire() const {
  std::string bytes(ipv6 ? 16 : 4, '\0');
  for (size_t at = 0; at < bytes.size(); at += 4) store_be32(&bytes[at], words[at / 4]);
  return bytes;
}

Address require_unicast_address(std::string_view text) {
  const std::optional<Address> address = Address::parse(text);
  if (!address) {
    throw InputError(quote_for_message(text) +
                     " is not an IP address; expected one such as 198.51.100.1 or 2001:db8::1, with no port");
  }
  const bool is_group = address->words[0] >= (address->ipv6 ? 0xff000000 : 0xe0000000);
  if (is_group || address->words == Address().words)
    throw InputError(quote_for_message(text) + " is not the address of one host");
  return *address;
}

uint64_t require_unicast_mac(std::string_view text) {
  const std::optional<uint64_t> mac = parse_mac(text);
  if (mac && *mac != 0 && (*mac >> 40 & 1) == 0) return *mac;
  throw InputError(quote_for_message(text) +
                   " is not the MAC address of one host, such as 02:00:5e:10:00:01");
}

const Address* ServiceSpec::source_for(const Address& backend) const {
  for (const Address& source : sources) {
    if (source.ipv6 == backend.ipv6) return &source;
  }
  return nullptr;
}

void ServiceSpec::require_fit(const BackendSpec& backend) const {
  if (can_reach(backend.address)) return;
  throw InputError(fmt::format("the backend {} needs an {} address in the `source` of the service {}",
                               backend.address.text(), backend.address.ipv6 ? "IPv6" : "IPv4",
                               quote_for_message(name)));
}

}  // namespace weir::balance
