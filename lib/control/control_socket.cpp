#include "weir/control/control_socket.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <grp.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <cerrno>
#include <thread>
#include <vector>

#include "weir/base/error.h"
#include "weir/base/text.h"
#include "weir/client/wire.h"

namespace weir {
namespace {

UniqueFd make_unix_socket() {
  UniqueFd made(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!made) throw_errno("cannot make the control socket");
  return made;
}

// Keeps two daemons that start together from each taking the other's new socket for a stale one. Anyone who
// can read the directory can hold this lock, so it is not waited for long.
UniqueFd lock_directory(const std::filesystem::path& directory) {
  UniqueFd lock(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  for (int tries = 0; lock && tries < 300; ++tries) {
    if (flock(lock.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return lock;
}

// A daemon that was just killed goes on listening until the kernel has torn it down. So connecting is not
// enough: a live one answers a request, or stays silent, where a dying one hangs up.
bool has_live_listener(const sockaddr_un& address) {
  constexpr int kPatienceMs = 2000;
  for (int tries = 0; tries < 3; ++tries) {
    const UniqueFd probe = make_unix_socket();
    if (connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
      if (errno == ECONNREFUSED || errno == ENOENT) return false;
      if (errno == EAGAIN) return true;
      throw_errno(fmt::format("cannot tell whether the control socket {} is in use", address.sun_path));
    }
    Bytes request;
    wire::MessageWriter(request, wire::Type::Command).record(wire::Tag::Command, "status");
    send(probe.get(), request.data(), request.size(), MSG_NOSIGNAL);
    pollfd waiting{.fd = probe.get(), .events = POLLIN};
    if (poll(&waiting, 1, kPatienceMs) == 0 || recv(probe.get(), request.data(), 1, 0) > 0) return true;
  }
  return true;
}

void remove_stale_socket(const std::filesystem::path& path, const sockaddr_un& address) {
  struct stat found {};
  if (lstat(path.c_str(), &found) != 0) return;
  if (!S_ISSOCK(found.st_mode)) {
    throw Error(
        fmt::format("{} is not a socket; move it away, or choose another path with --control", path.c_str()));
  }
  if (has_live_listener(address)) {
    throw Error(
        fmt::format("another weir is already listening on {}; stop it, or give this one its own --control",
                    path.c_str()));
  }
  if (unlink(path.c_str()) != 0 && errno != ENOENT) {
    throw_errno(fmt::format("cannot replace the stale socket {}", path.c_str()));
  }
}

}  // namespace

ControlSocket::ControlSocket(std::filesystem::path path, const std::string& group) : path_(std::move(path)) {
  const sockaddr_un address = wire::socket_address(path_);
  if (!group.empty()) find_group(group);
  path_ = std::filesystem::absolute(path_);
  const auto refuse = [&](std::error_code cause) {
    throw Error(fmt::format(
        "cannot make the control socket {}: {}; run as root, or choose another path with --control",
        path_.c_str(), cause.message()));
  };
  std::error_code failure;
  if (std::filesystem::create_directories(path_.parent_path(), failure))
    chmod(path_.parent_path().c_str(), 0755);
  if (failure) refuse(failure);

  const UniqueFd lock = lock_directory(path_.parent_path());
  remove_stale_socket(path_, address);
  listener_ = make_unix_socket();
  if (bind(listener_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    refuse({errno, std::generic_category()});
  }
  // Nobody can connect before listen, so the mode is in force from the first client on.
  try {
    struct stat made {};
    if (lstat(path_.c_str(), &made) != 0) refuse({errno, std::generic_category()});
    inode_ = made.st_ino;
    set_group(group);
    if (listen(listener_.get(), SOMAXCONN) != 0) refuse({errno, std::generic_category()});
  } catch (...) {
    unlink(path_.c_str());
    throw;
  }
}

ControlSocket::~ControlSocket() {
  struct stat found {};
  if (listener_ && lstat(path_.c_str(), &found) == 0 && found.st_ino == inode_) unlink(path_.c_str());
}

gid_t ControlSocket::find_group(const std::string& name) {
  std::vector<char> storage(4096);
  group entry{};
  group* found = nullptr;
  while (getgrnam_r(name.c_str(), &entry, storage.data(), storage.size(), &found) == ERANGE) {
    storage.resize(2 * storage.size());
  }
  if (found != nullptr) return found->gr_gid;
  if (const auto number = parse_number(name); number && *number < gid_t(-1))
    return static_cast<gid_t>(*number);
  throw InputError(fmt::format("control: this host has no group {}; make it with groupadd, or name another",
                               quote_for_message(name)));
}

void ControlSocket::set_group(const std::string& group) const {
  if (!group.empty() && lchown(path_.c_str(), uid_t(-1), find_group(group)) != 0) {
    throw_errno(fmt::format("cannot give {} to the group {}", path_.c_str(), quote_for_message(group)));
  }
  if (chmod(path_.c_str(), group.empty() ? 0600 : 0660) != 0) {
    throw_errno(fmt::format("cannot set the mode of {}", path_.c_str()));
  }
}

}  // namespace weir
