#include "weir/control/state/directory.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <thread>

#include "weir/base/error.h"
#include "weir/base/regular_file.h"

namespace weir::state {
namespace {

constexpr const char* kJournalFile = "journal";
constexpr const char* kDraftFile = "journal.new";

UniqueFd open_directory(const std::filesystem::path& path) {
  return UniqueFd(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

}  // namespace

Directory::Directory(const std::filesystem::path& path, Lasts lasts)
    : path_(std::filesystem::absolute(path)), lasts_(lasts) {
  if (!path_.has_filename()) path_ = path_.parent_path();
  std::error_code shown_below;
  std::filesystem::create_directories(path_.parent_path(), shown_below);
  if (mkdir(path_.c_str(), 0700) == 0) {
    fsync(open_directory(path_.parent_path()).get());
  } else if (errno != EEXIST) {
    throw_errno("cannot make the state directory " + path_.native());
  }
  fd_ = open_directory(path_);
  if (!fd_) throw_errno("cannot open the state directory " + path_.native());
  // A daemon that was just killed holds the lock until the kernel has taken it apart.
  for (int tries = 0; flock(fd_.get(), LOCK_EX | LOCK_NB) != 0; ++tries) {
    if (errno != EWOULDBLOCK) throw_errno("cannot lock the state directory " + path_.native());
    if (tries == 50) {
      throw Error(
          fmt::format("another weir is using the state directory {}; give each its own", path_.native()));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

bool Directory::sync(int file) const noexcept { return !is_durable() || fdatasync(file) == 0; }

std::string Directory::journal_name() const { return path_ / kJournalFile; }

bool Directory::has_journal() const {
  return faccessat(fd_.get(), kJournalFile, F_OK, AT_EACCESS) == 0 || errno != ENOENT;
}

Bytes Directory::read_journal() const {
  try {
    return read_regular_file(journal_name(), size_t{1} << 40);
  } catch (const InputError& error) {
    throw Error(journal_name() + " " + error.what());
  }
}

std::string Directory::keep_journal_as(const std::string& name) const {
  // Some file systems have no links, and a full one may have no room for another.
  if (linkat(fd_.get(), kJournalFile, fd_.get(), name.c_str(), 0) != 0 && errno != EEXIST &&
      renameat(fd_.get(), kJournalFile, fd_.get(), name.c_str()) != 0) {
    throw_errno(fmt::format("cannot keep {} as {}", journal_name(), name));
  }
  return path_ / name;
}

UniqueFd Directory::open_draft() const {
  remove_draft();
  UniqueFd file(openat(fd_.get(), kDraftFile, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file) throw_errno("cannot write to " + path_.native());
  return file;
}

void Directory::promote_draft() const {
  if (renameat(fd_.get(), kDraftFile, fd_.get(), kJournalFile) != 0 ||
      (is_durable() && fsync(fd_.get()) != 0))
    throw_errno("cannot replace " + journal_name());
}

void Directory::remove_journal() const noexcept { unlinkat(fd_.get(), kJournalFile, 0); }
void Directory::remove_draft() const noexcept { unlinkat(fd_.get(), kDraftFile, 0); }

}  // namespace weir::state
