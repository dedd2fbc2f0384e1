#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

struct gzFile_s;

namespace weir {

// A file or a pipe, unpacked on the way if it is gzipped. Errors are InputErrors that do not name the file.
// Belongs to one thread.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& file);

  // Gives fewer than `size` bytes only at the end.
  size_t read(void* into, size_t size);

  // How much of the file has been read, from 0 to 1. Always 0 for a pipe.
  double progress() const;

 private:
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> stream_;
  uintmax_t size_ = 0;
};

// Throws InputError, which does not name the file, if it holds more than `most_bytes`.
std::string read_whole_file(const std::filesystem::path& file, size_t most_bytes);

}  // namespace weir
