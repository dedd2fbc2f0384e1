#pragma once

#include <filesystem>

#include "weir/cls/stage.h"

namespace weir {

// The stage type of a plug-in, which lasts as long as the process. The same file with the same content gives
// the same type, and a changed one a new type. Throws InputError, which names the file. Any thread may call
// it.
const StageType& load_plugin(const std::filesystem::path& file);

}  // namespace weir
