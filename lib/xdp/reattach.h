#pragma once

#include <string>

namespace weir {

// Gives an interface that was made anew the program that `on_exit` kept on the last one of its name. Returns
// false, with nothing changed, if there is none or a running weir sees to it.
bool reattach_kept_program(const std::string& name);

}  // namespace weir
