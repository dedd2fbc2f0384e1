#include "weir/control/state/run_changes.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "weir/base/error.h"

namespace weir::state {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kInterfaceMark = "on-";

// What follows the prefix in each path that begins with it.
std::vector<std::string> endings_of(const fs::path& prefix) {
  const std::string start = prefix.filename();
  std::vector<std::string> endings;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(prefix.parent_path(), absent)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(start)) endings.push_back(name.substr(start.size()));
  }
  return endings;
}

std::vector<std::string> interfaces_of(const fs::path& folder) { return endings_of(folder / kInterfaceMark); }
fs::path mark_of(const fs::path& folder, const std::string& name) { return folder / kInterfaceMark += name; }

std::optional<fs::path> find_folder(const fs::path& prefix, std::span<const std::string> interfaces) {
  for (const std::string& name : interfaces) {
    for (const std::string& ending : endings_of(prefix)) {
      const fs::path folder = prefix.native() + ending;
      if (exists(mark_of(folder, name))) return folder;
    }
  }
  return std::nullopt;
}

fs::path make_folder(const fs::path& prefix) {
  mkdir(prefix.parent_path().c_str(), 0755);
  std::string path = prefix.native() + "XXXXXX";
  if (mkdtemp(path.data()) == nullptr) throw_errno("cannot write to " + prefix.parent_path().native());
  return path;
}

void mark_interfaces(const fs::path& folder, std::span<const std::string> interfaces) {
  for (const std::string& name : interfaces) {
    if (!UniqueFd(open(mark_of(folder, name).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600)))
      throw_errno("cannot write to " + folder.native());
  }
  for (const std::string& name : interfaces_of(folder)) {
    if (std::ranges::count(interfaces, name) == 0) fs::remove(mark_of(folder, name));
  }
}

size_t forget_others(const fs::path& prefix, const IsLifted& is_lifted, const fs::path& own) {
  size_t journals = 0;
  for (const std::string& ending : endings_of(prefix)) {
    const fs::path folder = absolute(fs::path(prefix.native() + ending));
    const std::vector<std::string> interfaces = interfaces_of(folder);
    if (folder == own || std::ranges::none_of(interfaces, is_lifted)) continue;
    std::optional<Directory> locked;
    try {
      locked.emplace(folder, Lasts::UntilReboot);
    } catch (const Error&) {
      continue;  // a daemon is using it
    }
    for (const std::string& name : interfaces) {
      if (is_lifted(name)) fs::remove(mark_of(folder, name));
    }
    if (!interfaces_of(folder).empty()) continue;
    journals += locked->has_journal() ? 1 : 0;
    fs::remove_all(folder);
  }
  return journals;
}

}  // namespace

RunChanges::RunChanges(const fs::path& prefix, std::span<const std::string> interfaces,
                       std::span<const std::string> taken_over,
                       const std::function<void(const std::string&)>& warn) {
  if (interfaces.empty()) return;
  try {
    if (const auto kept = find_folder(prefix, taken_over)) directory_.emplace(*kept, Lasts::UntilReboot);
    const auto is_ours = [&](const std::string& name) { return std::ranges::count(interfaces, name) != 0; };
    const size_t forgotten = forget_others(prefix, is_ours, directory_ ? directory_->path() : fs::path());
    if (directory_ && forgotten != 0)
      warn("the interfaces had filters of different daemons, and only the first one's changes come back");
    if (!directory_) directory_.emplace(make_folder(prefix), Lasts::UntilReboot);
    mark_interfaces(directory_->path(), interfaces);
  } catch (const std::exception& error) {
    warn(std::string("changes made at run time may not outlast a crash or restart: ") + error.what());
  }
}

RunChanges::~RunChanges() {
  if (directory_ && !directory_->has_journal()) forget();
}

void RunChanges::forget() noexcept {
  std::error_code left_for_the_next_start;
  if (directory_) fs::remove_all(directory_->path(), left_for_the_next_start);
}

size_t forget_run_changes(const fs::path& prefix, const IsLifted& is_lifted) {
  return forget_others(prefix, is_lifted, {});
}

}  // namespace weir::state
