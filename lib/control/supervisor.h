#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <string_view>

namespace weir {

// Tells systemd how the daemon is, by sd_notify(3). Without NOTIFY_SOCKET in the environment it does nothing.
// For the server's thread.
class Supervisor {
 public:
  Supervisor();

  void ready(std::string_view status) const;  // also ends a reload
  void reloading() const;
  void stopping() const;

  // Feeds the watchdog if that is due and `fault` returns nothing; otherwise its text becomes the status.
  // Returns how soon to call it again.
  std::chrono::milliseconds feed(const std::function<std::string()>& fault);

 private:
  std::chrono::milliseconds period_{0};  // zero without a watchdog
  std::chrono::steady_clock::time_point due_;
  bool faulty_ = false;
};

}  // namespace weir
