// Which outside port each inside socket has, so that it has the same one towards all destinations, and has
// it to itself (RFC 4787). A mapping lasts as long as a connection uses it.
#pragma once

#include <array>

#include "weir/modules/conntrack/table.h"

namespace weir::conntrack {

// Any number of threads may use it at once. It is a Table too, whose two tuples are the two sockets, so
// neither ever belongs to two mappings.
//
// `arrived` and `leaving` are an outgoing packet before and after translation; only their sources count. A
// socket has a mapping for each outside address, since two uplinks have two.
class Mappings {
 public:
  struct Owner {
    AddressWords address;
    uint32_t port;
    PortIndex in_port;
  };
  enum class Claim : uint8_t { Held, Taken, Full };

  explicit Mappings(uint32_t connections);
  size_t memory_bytes() const noexcept { return table_.memory_bytes(); }

  void prefetch(const Tuple& arrived, const Tuple& leaving) const noexcept;
  // The socket's port at the address of `leaving`.
  std::optional<uint32_t> port_of(const Tuple& arrived, const Tuple& leaving) const noexcept;
  std::optional<Owner> owner_of(const Tuple& leaving) const noexcept;
  // False for nearly all addresses that no mapping ever had, and quickly.
  bool may_be_outside(const Tuple& tuple, Side side) const noexcept;

  // Adds a user to the mapping, or makes it. Taken if either socket has another.
  Claim claim(const Tuple& arrived, const Tuple& leaving, PortIndex in_port) noexcept;
  void release(const Tuple& leaving) noexcept;

 private:
  static constexpr unsigned kFilterBits = 12;
  static unsigned filter_bit(const Tuple& tuple, Side side) noexcept;

  Table table_;
  std::array<std::atomic<uint64_t>, (1U << kFilterBits) / 64> outside_addresses_{};
};

}  // namespace weir::conntrack
