#pragma once

namespace weir {

inline constexpr const char* kDefaultControlSocket = "/run/weir/control.sock";

}  // namespace weir
