// Reading the attributes of netlink messages.
#pragma once

#include <libmnl/libmnl.h>

#include <algorithm>
#include <cstring>

namespace weir {

// What a short attribute lacks is zero.
template <class T>
T attribute_value(const nlattr* attribute) {
  T value{};
  std::memcpy(&value, mnl_attr_get_payload(attribute),
              std::min<size_t>(sizeof value, mnl_attr_get_payload_len(attribute)));
  return value;
}

// These call visit(type, attribute).
template <class Visit>
void for_each_attribute(const void* bytes, size_t size, Visit visit) {
  const char* const end = static_cast<const char*>(bytes) + size;
  for (const auto* at = static_cast<const nlattr*>(bytes);
       mnl_attr_ok(at, static_cast<int>(end - reinterpret_cast<const char*>(at))); at = mnl_attr_next(at))
    visit(mnl_attr_get_type(at), at);
}

template <class Visit>
void for_each_nested(const nlattr* nest, Visit visit) {
  for_each_attribute(mnl_attr_get_payload(nest), mnl_attr_get_payload_len(nest), visit);
}

// Those behind the fixed header of the message's family.
template <class Header, class Visit>
void for_each_attribute(const nlmsghdr& message, Visit visit) {
  for_each_attribute(mnl_nlmsg_get_payload_offset(&message, sizeof(Header)),
                     mnl_nlmsg_get_payload_len(&message) - MNL_ALIGN(sizeof(Header)), visit);
}

template <class Header>
const Header& header_of(const nlmsghdr& message) {
  return *static_cast<const Header*>(mnl_nlmsg_get_payload(&message));
}

}  // namespace weir
