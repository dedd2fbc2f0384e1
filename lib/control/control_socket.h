#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>

#include "weir/base/unique_fd.h"
#include "weir/client/default_socket.h"

namespace weir {

// The listening Unix socket. Claim it before touching any interface, so that a second daemon changes nothing.
// Clients that connect early wait until the Server runs. The path is removed on destruction.
class ControlSocket {
 public:
  // Makes the directory if need be, and replaces a socket that a dead daemon left. Only the owner may
  // connect, and the members of `group` if it is not empty. Throws Error if a daemon is listening there, or
  // if the path is something other than a socket.
  explicit ControlSocket(std::filesystem::path path, const std::string& group = {});
  ControlSocket(ControlSocket&&) noexcept = default;
  ~ControlSocket();

  // Changes who may connect from now on.
  void set_group(const std::string& group) const;

  // By name or number. Throws InputError if there is none.
  static gid_t find_group(const std::string& name);

  int fd() const { return listener_.get(); }
  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  UniqueFd listener_;
  ino_t inode_ = 0;  // of the path, which is removed only while it is still this socket
};

}  // namespace weir
