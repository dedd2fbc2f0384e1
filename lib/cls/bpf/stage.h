#pragma once

#include "weir/cls/stage.h"

namespace weir::bpf {

std::unique_ptr<Stage> make_stage();

}  // namespace weir::bpf
