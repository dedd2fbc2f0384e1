#include "weir/pmd_afxdp/port.h"

#include <fmt/core.h>
#include <rte_errno.h>

#include "weir/base/error.h"

namespace weir {

void require_dpdk(int result, const PortSpec& port, std::string_view doing) {
  if (result < 0)
    throw Error(fmt::format("{}: cannot {}: {}", describe_port(port), doing, rte_strerror(-result)));
}

}  // namespace weir
