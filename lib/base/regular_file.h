#pragma once

#include <filesystem>

#include "weir/base/bytes.h"
#include "weir/base/node.h"

namespace weir {

// All of a file. Refuses a pipe or a device, which could stall the daemon. Throws InputError, which does not
// name the file.
Bytes read_regular_file(const std::filesystem::path& file, size_t most_bytes);

// The file that `name` names from `directory`, without any "." in its path. Throws InputError at `name`.
std::filesystem::path absolute_file_name(const std::filesystem::path& directory, const Node& name);

}  // namespace weir
