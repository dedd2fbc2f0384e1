#pragma once

#include <functional>
#include <string>
#include <thread>

#include "weir/base/unique_fd.h"

namespace weir::telemetry {

// Serves GET /metrics on a thread of its own. A scraper gets little memory and time, and when there are too
// many the oldest goes, so that no slow one can keep the others out. One thread calls it.
class Exporter {
 public:
  // Binds PORT on 127.0.0.1, ADDRESS:PORT or [ADDRESS]:PORT; port 0 is any free one. Throws InputError if
  // that is none of these, and Error if it cannot be had.
  explicit Exporter(std::string_view where);
  ~Exporter();

  const std::string& url() const { return url_; }
  uint16_t port() const { return port_; }
  bool is_assigned() const { return is_assigned_; }  // whether this host had the address at first

  // One call of `page`, which may throw, serves all who are waiting.
  void start(std::function<std::string()> page);

 private:
  class Daemon;

  UniqueFd listener_;
  UniqueFd stop_;
  uint16_t port_ = 0;
  bool is_assigned_ = true;
  std::string url_;
  std::thread thread_;
};

}  // namespace weir::telemetry
