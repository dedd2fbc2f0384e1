#include "weir/netdev/run_files.h"

#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/socket.h>
#include <sys/vfs.h>

#include <cstdlib>
#include <set>

#include "weir/base/error.h"
#include "weir/base/shell.h"
#include "weir/base/text.h"
#include "weir/base/unique_fd.h"

namespace weir {
namespace {

// The version is that of what a pin means: an XDP link whose program may be replaced by any other. No weir
// opens another's maps, so their layout is free to change.
constexpr std::string_view kPinPrefix = "link-v1-";
constexpr std::string_view kRecordPrefix = "interface-";
constexpr std::string_view kNotePrefix = "kept-";

// A namespace's inode number may be used again, and its cookie is not.
std::string name_in_namespace(std::string_view prefix) {
  const UniqueFd any(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  uint64_t cookie = 0;
  socklen_t size = sizeof cookie;
  if (getsockopt(any.get(), SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &size) != 0)
    throw_errno("cannot identify the network namespace");
  return fmt::format("{}{}-", prefix, cookie);
}

bool is_bpf_file_system(const std::filesystem::path& folder) {
  struct statfs about {};
  return statfs(folder.c_str(), &about) == 0 && about.f_type == BPF_FS_MAGIC;
}

std::vector<std::filesystem::path> files_named(const std::vector<std::filesystem::path>& folders,
                                               std::string_view prefix) {
  std::vector<std::filesystem::path> files;
  for (const std::filesystem::path& folder : folders) {
    std::error_code absent;
    for (const auto& entry : std::filesystem::directory_iterator(folder, absent)) {
      if (entry.path().filename().native().starts_with(prefix)) files.push_back(entry.path());
    }
  }
  return files;
}

}  // namespace

std::filesystem::path run_directory() {
  const char* const chosen = std::getenv("WEIR_RUN_DIR");
  return chosen != nullptr && *chosen != '\0' ? chosen : "/run/weir";
}

std::filesystem::path record_file(unsigned interface_index) {
  return run_directory() / (name_in_namespace(kRecordPrefix) + std::to_string(interface_index));
}

std::filesystem::path changes_prefix() { return run_directory() / name_in_namespace("changes-"); }

std::filesystem::path note_file(const std::string& interface_name) {
  return run_directory() / (name_in_namespace(kNotePrefix) + interface_name);
}

std::vector<std::filesystem::path> all_note_files() {
  return files_named({run_directory()}, name_in_namespace(kNotePrefix));
}

// weir mounts none itself: in a mount namespace of its own, as under `ip netns exec`, the mount and its pins
// would silently end with the process.
std::vector<std::filesystem::path> pin_directories() {
  std::vector<std::filesystem::path> folders;
  for (const std::filesystem::path& mount : {run_directory() / "bpf", std::filesystem::path("/sys/fs/bpf")}) {
    if (is_bpf_file_system(mount)) folders.push_back(mount / "weir");
  }
  return folders;
}

std::string pin_name(unsigned interface_index) {
  return name_in_namespace(kPinPrefix) + std::to_string(interface_index);
}

std::optional<std::filesystem::path> find_pin(unsigned interface_index) {
  for (const std::filesystem::path& folder : pin_directories()) {
    std::error_code unreadable;
    if (exists(folder / pin_name(interface_index), unreadable)) return folder / pin_name(interface_index);
  }
  return std::nullopt;
}

std::vector<std::filesystem::path> all_pins() { return files_named(pin_directories(), kPinPrefix); }

std::vector<unsigned> interfaces_with_files() {
  std::set<unsigned> indices;
  const auto collect = [&](const std::vector<std::filesystem::path>& folders, const std::string& prefix) {
    for (const std::filesystem::path& file : files_named(folders, prefix)) {
      if (const auto index = parse_number(file.filename().native().substr(prefix.size())))
        indices.insert(*index);
    }
  };
  collect({run_directory()}, name_in_namespace(kRecordPrefix));
  collect(pin_directories(), name_in_namespace(kPinPrefix));
  return {indices.begin(), indices.end()};
}

}  // namespace weir
