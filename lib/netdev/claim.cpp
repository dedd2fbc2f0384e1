#include "weir/netdev/claim.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <sstream>
#include <system_error>

#include "weir/base/error.h"
#include "weir/netdev/patience.h"
#include "weir/netdev/run_files.h"

namespace weir {
namespace {

// Version 2 adds the kind `ring`.
constexpr std::string_view kRecordHeadings[] = {"weir interface record 1", "weir interface record 2"};
constexpr std::string_view kKindNames[] = {"offload", "sysfs", "ring"};
// A record is padded to this and written in one call within one page, so a kill cannot tear it.
constexpr size_t kRecordBytes = 512;

std::optional<int> lock_holder(int file) {
  struct flock whole {};
  whole.l_type = F_WRLCK;
  if (fcntl(file, F_GETLK, &whole) != 0 || whole.l_type == F_UNLCK) return std::nullopt;
  return whole.l_pid;
}

}  // namespace

Claim::Claim(unsigned interface_index) : path_(record_file(interface_index)) {
  mkdir(path_.parent_path().c_str(), 0755);
  for (const Patience patience; !lock();) {
    if (patience.wait()) continue;
    const int pid = lock_holder(file_.get()).value_or(0);
    throw Error("another weir is running on it" + (pid > 0 ? fmt::format(" (pid {})", pid) : ""));
  }
  if (file_) read();
}

Claim::~Claim() {
  if (file_ && changes_.empty()) unlink(path_.c_str());
}

std::optional<int> Claim::holder(unsigned interface_index) {
  const UniqueFd file(open(record_file(interface_index).c_str(), O_RDONLY | O_CLOEXEC));
  return file ? lock_holder(file.get()) : std::nullopt;
}

// Only the owner may open the file, since anyone who can could lock weir out.
bool Claim::lock() {
  file_ = UniqueFd();
  file_ = UniqueFd(open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (!file_) {
    failure_ = fmt::format("cannot write {}: {}", path_.native(), std::generic_category().message(errno));
    return true;
  }
  struct flock whole {};
  whole.l_type = F_WRLCK;
  struct stat about {};
  // The last holder may have removed the file since it was opened.
  return fcntl(file_.get(), F_SETLK, &whole) == 0 && fstat(file_.get(), &about) == 0 && about.st_nlink != 0;
}

void Claim::read() {
  std::string text(kRecordBytes, '\0');
  const ssize_t size = pread(file_.get(), text.data(), text.size(), 0);
  if (size < 0) throw_errno("cannot read " + path_.native());
  if (size == 0) return;
  std::istringstream lines(text.substr(0, size));
  std::string heading;
  bool known = std::getline(lines, heading) && std::ranges::count(kRecordHeadings, heading) != 0;
  for (std::string kind, name; known && lines >> kind >> name;) {
    const auto place = std::ranges::find(kKindNames, kind) - std::begin(kKindNames);
    known = place != std::ssize(kKindNames);
    changes_.push_back({static_cast<ChangedSetting::Kind>(place), name});
  }
  if (known) return;
  throw Error(fmt::format(
      "{} is damaged, or from a later release of weir; run that release's `weir cleanup`, or remove the file",
      path_.native()));
}

void Claim::write() {
  std::string text = fmt::format("{}\n", std::end(kRecordHeadings)[-1]);
  for (const ChangedSetting& change : changes_)
    text += fmt::format("{} {}\n", kKindNames[static_cast<unsigned>(change.kind)], change.name);
  text.resize(kRecordBytes, '\n');
  if (file_ && pwrite(file_.get(), text.data(), text.size(), 0) != static_cast<ssize_t>(text.size()))
    throw_errno("cannot write " + path_.native());
}

void Claim::record(const ChangedSetting& change) {
  if (std::find(changes_.begin(), changes_.end(), change) != changes_.end()) return;
  changes_.push_back(change);
  write();
}

void Claim::forget(const ChangedSetting& change) {
  if (std::erase(changes_, change) != 0) write();
}

}  // namespace weir
