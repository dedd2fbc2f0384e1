#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "weir/base/unique_fd.h"
#include "weir/packet/match.h"

namespace weir::flowspec {

struct Endpoint {
  bool ipv6 = false;
  FieldValue address = 0;
  uint16_t port = 0;

  // Each throws InputError. The second takes such as 127.0.0.1:1179 and [::1]:1179.
  static Endpoint parse_address(std::string_view text);
  static Endpoint parse(std::string_view text);

  bool is_loopback() const { return ipv6 ? address == 1 : address >> 24 == 127; }
  bool has_address_of(const Endpoint& other) const { return ipv6 == other.ipv6 && address == other.address; }
  std::string address_text() const;
  std::string text() const;
};

// Takes TCP connections, and tells whose they are. Whoever is let in can drop any traffic, and every user of
// a host can reach its loopback, so there the socket's owner counts too. Belongs to one thread.
class Listener {
 public:
  struct Settings {
    Endpoint local;
    std::optional<Endpoint> peer;  // by default any on loopback
    std::vector<uid_t> users;      // of a peer on loopback; if empty, any
  };

  struct Caller {
    UniqueFd socket;
    std::string address;
    std::string refusal;  // empty if it may be the peer
  };

  explicit Listener(Settings settings);  // throws Error

  int fd() const { return socket_.get(); }
  Endpoint local() const;  // with the port that the kernel chose for 0
  std::optional<Caller> accept();

 private:
  std::string refusal_of(int socket, const Endpoint& remote) const;

  const Settings settings_;
  UniqueFd socket_;
};

}  // namespace weir::flowspec
