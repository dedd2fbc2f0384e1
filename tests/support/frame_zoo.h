#pragma once

#include <vector>

#include "weir/base/bytes.h"

namespace weir::test {

// Well-formed frames with every mix of tags, network header, fragment state and protocol, each as short as it
// can be.
std::vector<Bytes> frame_zoo();

}  // namespace weir::test
