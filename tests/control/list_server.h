// A web server on loopback, for feeds.
#pragma once

#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "weir/base/unique_fd.h"

namespace weir::test {

class ListServer {
 public:
  // `send` writes bytes, and returns false once the client has gone or the server is to stop.
  using Send = std::function<bool(std::string_view)>;
  using Handler = std::function<void(const std::string& request, const Send& send)>;

  ListServer();

  std::string url(std::string_view path = "/list") const;

  void answer_by(Handler handler);
  // A whole answer. `headers` are lines that each end in "\r\n".
  void answer(const std::string& body, const std::string& status = "200 OK", const std::string& headers = "");

  std::vector<std::string> requests() const;

  static std::string response(const std::string& body, const std::string& status = "200 OK",
                              const std::string& headers = "");

 private:
  void serve(const UniqueFd& client, const std::stop_token& stop);

  UniqueFd listener_;
  uint16_t port_ = 0;
  mutable std::mutex mutex_;
  Handler handler_;
  std::vector<std::string> requests_;
  std::jthread thread_;
};

}  // namespace weir::test
