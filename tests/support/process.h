// Runs programs and keeps scratch files, for tests that use weir as its users do.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace weir::test {

struct Outcome {
  int status = 0;  // the exit status, or 128 plus the signal; 127 if there is no such program
  std::string out;
  std::string err;
};

// Waits for the program, which is looked up in PATH. No shell is involved.
Outcome run(const std::vector<std::string>& command, std::string_view input = {});

bool is_installed(const std::string& program);

std::string read_file(const std::filesystem::path& file);

// A fresh directory that is removed with its contents.
class ScratchDirectory {
 public:
  ScratchDirectory();
  ~ScratchDirectory();
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;

  std::string path(std::string_view name) const { return root_ / name; }
  // Returns the file's path.
  std::string write(std::string_view name, std::string_view content) const;

 private:
  std::filesystem::path root_;
};

}  // namespace weir::test
