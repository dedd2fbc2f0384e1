#pragma once

#include <filesystem>
#include <string_view>

namespace weir::test {

std::filesystem::path source_path(std::string_view relative);
std::filesystem::path build_path(std::string_view relative);

// Sample data kept beside the checkout. Most machines have none: use WEIR_NEEDS_SHARED first.
std::filesystem::path shared_path(std::string_view relative);

}  // namespace weir::test

#define WEIR_NEEDS_SHARED(relative)                                \
  if (!std::filesystem::exists(weir::test::shared_path(relative))) \
  GTEST_SKIP() << "no sample data in " << weir::test::shared_path(relative)
