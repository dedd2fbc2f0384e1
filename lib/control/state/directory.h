#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "weir/base/bytes.h"
#include "weir/base/unique_fd.h"

namespace weir::state {

// For good under `--state`. The run directory need only outlast the process, so nothing there is synced.
enum class Lasts : uint8_t { ForGood, UntilReboot };

// The directory of a journal, locked against other daemons for as long as this lives. Claim it before
// touching any interface. Any thread may use it. Every failure is an Error that names the file.
class Directory {
 public:
  explicit Directory(const std::filesystem::path& path, Lasts lasts = Lasts::ForGood);  // makes it if need be

  const std::filesystem::path& path() const { return path_; }
  bool is_durable() const { return lasts_ == Lasts::ForGood; }
  std::string journal_name() const;

  bool has_journal() const;
  Bytes read_journal() const;
  // Gives the journal a second name, by which it outlasts its replacement. Returns that path.
  std::string keep_journal_as(const std::string& name) const;

  void remove_journal() const noexcept;

  // The draft is the next journal while it is being written.
  UniqueFd open_draft() const;
  void promote_draft() const;  // in one step
  void remove_draft() const noexcept;

  // Waits for the disk if the directory is durable. False, with errno, if that fails.
  bool sync(int file) const noexcept;

 private:
  std::filesystem::path path_;
  Lasts lasts_;
  UniqueFd fd_;
};

}  // namespace weir::state
