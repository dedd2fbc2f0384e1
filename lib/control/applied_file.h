#pragma once

#include <filesystem>
#include <memory>

#include "weir/base/bytes.h"

namespace weir::control {

// A rule file that `weirctl apply` put in the place of the one that the daemon starts with. It travels to the
// Saver among its Config's extras.
struct AppliedFile {
  // Has no text if a start would load the same anyway.
  static AppliedFile of(const std::filesystem::path& file, std::string_view text,
                        const std::filesystem::path& start_file);

  // Whether the start's file is still as it was at the apply.
  bool lies_over(const std::filesystem::path& start_file) const;

  Bytes entry() const;  // for the journal

  std::filesystem::path file;
  std::shared_ptr<const std::string> text;  // null for none
  uint64_t start_file_hash = 0;             // zero if that could not be read
};

}  // namespace weir::control
