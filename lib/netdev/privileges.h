#pragma once

#include <linux/capability.h>

#include <string>

namespace weir {

bool has_capability(unsigned capability);
std::string missing_capabilities();  // of those that binding an interface needs, with commas between
bool can_lock_memory();

// While it lives, this thread lacks a capability.
class WithoutCapability {
 public:
  explicit WithoutCapability(unsigned capability) noexcept;
  ~WithoutCapability();
  WithoutCapability(const WithoutCapability&) = delete;
  WithoutCapability& operator=(const WithoutCapability&) = delete;

 private:
  const unsigned capability_;
  const bool had_it_;
};

}  // namespace weir
