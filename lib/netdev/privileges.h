#pragma once

#include <linux/capability.h>

#include <string>

namespace weir {

bool has_capability(unsigned capability);
std::string missing_capabilities();  // of those that binding an interface needs, with commas between
bool can_lock_memory();

}  // namespace weir
