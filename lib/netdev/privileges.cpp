#include "weir/netdev/privileges.h"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "weir/base/error.h"

namespace weir {
namespace {

// Returns whether the thread had it.
bool set_effective(unsigned capability, bool wanted) noexcept {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3]{};
  if (syscall(SYS_capget, &header, held) != 0) return false;
  uint32_t& word = held[CAP_TO_INDEX(capability)].effective;
  const bool had_it = (word & CAP_TO_MASK(capability)) != 0;
  word = wanted ? word | CAP_TO_MASK(capability) : word & ~CAP_TO_MASK(capability);
  syscall(SYS_capset, &header, held);
  return had_it;
}

}  // namespace

WithoutCapability::WithoutCapability(unsigned capability) noexcept
    : capability_(capability), had_it_(set_effective(capability, false)) {}

WithoutCapability::~WithoutCapability() { set_effective(capability_, had_it_); }

bool has_capability(unsigned capability) {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3]{};
  if (syscall(SYS_capget, &header, held) != 0) throw_errno("cannot read this process's capabilities");
  return (held[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability)) != 0;
}

std::string missing_capabilities() {
  std::string missing;
  const auto need = [&](unsigned capability, std::string_view name) {
    if (!has_capability(capability)) missing.append(missing.empty() ? "" : ", ").append(name);
  };
  need(CAP_NET_ADMIN, "CAP_NET_ADMIN");
  need(CAP_NET_RAW, "CAP_NET_RAW");
  need(CAP_SYS_ADMIN, "CAP_SYS_ADMIN");  // libxdp opens the attached program by its id
  return missing;
}

bool can_lock_memory() {
  rlimit lockable{};
  getrlimit(RLIMIT_MEMLOCK, &lockable);
  return lockable.rlim_cur == RLIM_INFINITY || has_capability(CAP_IPC_LOCK);
}

}  // namespace weir
