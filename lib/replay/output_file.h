#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <string_view>

namespace weir {

// A file being written from its start, or standard output for "-". Every failure throws an Error that names
// it. Belongs to one thread.
class OutputFile {
 public:
  explicit OutputFile(const std::filesystem::path& file);

  void write(std::string_view bytes);
  // Without this, a failure to write the last bytes goes unnoticed.
  void close();

 private:
  std::string doing_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream_;
};

}  // namespace weir
