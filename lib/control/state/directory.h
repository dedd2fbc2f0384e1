#pragma once

#include <filesystem>
#include <string>

#include "weir/base/bytes.h"
#include "weir/base/unique_fd.h"

namespace weir::state {

// The directory of `--state`, locked against other daemons for as long as this lives. Claim it before
// touching any interface. Any thread may use it. Every failure is an Error that names the file.
class Directory {
 public:
  explicit Directory(const std::filesystem::path& path);  // makes it if need be

  const std::filesystem::path& path() const { return path_; }
  std::string journal_name() const;

  bool has_journal() const;
  Bytes read_journal() const;
  // Gives the journal a second name, by which it outlasts its replacement. Returns that path.
  std::string keep_journal_as(const std::string& name) const;

  // The draft is the next journal while it is being written.
  UniqueFd open_draft() const;
  void promote_draft() const;  // in one step, and durably
  void remove_draft() const noexcept;

 private:
  std::filesystem::path path_;
  UniqueFd fd_;
};

}  // namespace weir::state
