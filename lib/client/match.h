#pragma once

#include <netinet/in.h>

#include <cstdint>
#include <string_view>

#include "weir/base/bytes.h"
#include "weir/packet/fields.h"

namespace weir {
struct Term;
}

namespace weir::client {

// Builds a flower match. Every field that is named must hold, and several values for one field are
// alternatives. Fields may come in any order. Numbers, IPv4 and MAC addresses among them, are in host byte
// order. A value that its field cannot hold throws InputError and leaves the match as it was.
class Match {
 public:
  Match() = default;
  // Moving copies, so that the size never parts from the buffer.
  Match(const Match&) = default;
  Match& operator=(const Match&) = default;

  Match& equals(Field field, uint64_t value);
  Match& masked(Field field, uint64_t value, uint64_t mask);
  Match& range(Field field, uint64_t low, uint64_t high);

  // Addresses as the socket API has them, with a prefix length.
  Match& prefix(Field field, const in_addr& address, unsigned length = 32);
  Match& prefix(Field field, const in6_addr& address, unsigned length = 128);
  // Such as "192.0.2.1", "192.0.2.0/24" or "2001:db8::/32".
  Match& prefix(Field field, std::string_view text);

  Match& in_port(std::string_view name);
  // The addresses of a named set, for src_ip or dst_ip.
  Match& in_set(Field field, std::string_view name);

  // The field then holds for a packet that has it, with none of the values that are given for it, before this
  // call or after. A field that is given no value stays unnamed.
  Match& negate(Field field);

  // Matches every packet again. Keeps its memory, so that one Match can build many without allocating.
  Match& clear() noexcept;

  ByteView bytes() const noexcept { return ByteView(buffer_).substr(0, used_); }

 private:
  Match& add_number(Field field, uint8_t form, uint64_t first, uint64_t second);
  Match& add_term(const Term& term);
  char* make_room(size_t size);
  Match& take_in(Field field, size_t size);

  Bytes buffer_;
  size_t used_ = 0;
  Field last_ = Field::InPort;
  uint64_t negated_ = 0;  // a bit for each field
};

}  // namespace weir::client
