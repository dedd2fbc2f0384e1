#pragma once

#include <filesystem>
#include <optional>

#include "weir/base/unique_fd.h"

namespace weir {

// What holds an XDP program on an interface. That is a BPF link, which goes with the process unless it is
// pinned. Where there is no place for pins, as inside `ip netns exec`, a program that is to stay is attached
// to the interface itself. Either way it keeps its maps. Whoever makes one must have the interface's Claim.
// For the control thread.
class XdpLink {
 public:
  enum class Hook : uint8_t { Native, Generic };

  // Takes over what an earlier weir has kept there, if anything.
  explicit XdpLink(unsigned interface_index);
  ~XdpLink() { close(); }
  XdpLink(const XdpLink&) = delete;
  XdpLink& operator=(const XdpLink&) = delete;

  bool is_kept() const { return pin_ || keeps_loose_; }

  // Returns 0, or the errno of the refusal. Not if it is kept.
  [[nodiscard]] int attach(int program, Hook hook, bool to_be_kept);
  // Puts `program` in place of a kept one in one step. close() puts the old one back, unless
  // forget_replaced() has been called.
  void replace(int program);
  void forget_replaced() { replaced_ = UniqueFd(); }

  void keep();  // throws if it was attached without that in mind, and there is no place for pins
  void let_go();

  // Detaches the program at once, unless it is kept and its interface still exists.
  void close() noexcept;

 private:
  bool swap_loose(int program) noexcept;

  const unsigned interface_index_;
  UniqueFd link_;
  UniqueFd loose_;  // the program, if no link holds it
  Hook hook_ = Hook::Native;
  bool keeps_loose_ = false;
  UniqueFd replaced_;
  std::optional<std::filesystem::path> pin_;
};

// Whether an earlier weir has kept a program there that XdpLink can take over.
bool has_kept_program(unsigned interface_index);

// Removes the pins whose interfaces are gone, of any namespace, and returns how many. Each holds its maps.
size_t remove_dead_pins();
void remove_dead_pin(unsigned interface_index);  // if it has one
// The program that such a pin still holds, if there is one.
UniqueFd orphaned_program(unsigned interface_index);

// The id of the link that holds a program on an interface, whoever made it. It needs CAP_SYS_ADMIN.
std::optional<uint32_t> find_link_id(unsigned interface_index, uint32_t program_id);

}  // namespace weir
