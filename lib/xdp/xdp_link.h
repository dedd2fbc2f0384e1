#pragma once

#include <filesystem>
#include <optional>

#include "weir/base/unique_fd.h"

namespace weir {

// What holds an XDP program on an interface. Unless it is pinned, the kernel detaches the program when this
// object goes or the process dies. A pin also keeps the program's maps. Whoever makes one must have the
// interface's Claim. For the control thread.
class XdpLink {
 public:
  enum class Hook : uint8_t { Native, Generic };

  // Opens the link that an earlier weir pinned, if there is one.
  explicit XdpLink(unsigned interface_index);
  ~XdpLink() { close(); }
  XdpLink(const XdpLink&) = delete;
  XdpLink& operator=(const XdpLink&) = delete;

  bool is_pinned() const { return pin_.has_value(); }

  // Returns 0, or the errno of the refusal. Not for a pinned link.
  [[nodiscard]] int attach(int program, Hook hook);
  // Puts `program` in place of a pinned link's in one step. close() puts the old one back, unless
  // forget_replaced() has been called.
  void replace(int program);
  void forget_replaced() { replaced_ = UniqueFd(); }

  void pin();
  void unpin();

  // Detaches the program at once, unless the link is pinned and its interface still exists.
  void close() noexcept;

 private:
  const unsigned interface_index_;
  UniqueFd link_;
  UniqueFd replaced_;
  std::optional<std::filesystem::path> pin_;
};

// Throws Error, with the remedy, unless there is a place for pins.
void require_place_for_pins();

// Removes the pins whose interfaces are gone, of any namespace, and returns how many. Each holds its maps.
size_t remove_dead_pins();

// The id of the link that holds a program on an interface, whoever made it. It needs CAP_SYS_ADMIN.
std::optional<uint32_t> find_link_id(unsigned interface_index, uint32_t program_id);

}  // namespace weir
