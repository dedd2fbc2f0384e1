#include "tests/support/paths.h"

namespace weir::test {

std::filesystem::path source_path(std::string_view relative) {
  return std::filesystem::path(WEIR_SOURCE_DIR) / relative;
}

std::filesystem::path build_path(std::string_view relative) {
  return std::filesystem::path(WEIR_BINARY_DIR) / relative;
}

std::filesystem::path shared_path(std::string_view relative) {
  return std::filesystem::path(WEIR_SOURCE_DIR).parent_path() / "shared" / relative;
}

}  // namespace weir::test
