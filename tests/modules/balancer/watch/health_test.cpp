// Health checks against a server of the test's own on loopback.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <netinet/in.h>
#include <openssl/ssl.h>

#include <csignal>
#include <mutex>
#include <thread>

#include "tests/support/input_error.h"
#include "tests/support/process.h"
#include "weir/base/unique_fd.h"
#include "weir/config/config_printer.h"
#include "weir/modules/balancer/balancer.h"
#include "weir/modules/balancer/watch/health_checker.h"

namespace weir::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

// Gives every client the same reply, and hangs up unless it `lingers`.
class WebServer {
 public:
  explicit WebServer(std::string reply, const std::string& key_and_certificate = "", bool lingers = false)
      : reply_(std::move(reply)), lingers_(lingers) {
    std::signal(SIGPIPE, SIG_IGN);
    if (!key_and_certificate.empty()) {
      tls_.reset(SSL_CTX_new(TLS_server_method()));
      SSL_CTX_use_certificate_chain_file(tls_.get(), key_and_certificate.c_str());
      SSL_CTX_use_PrivateKey_file(tls_.get(), key_and_certificate.c_str(), SSL_FILETYPE_PEM);
    }
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    EXPECT_EQ(bind(listener_.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
    getsockname(listener_.get(), reinterpret_cast<sockaddr*>(&address), &size);
    port = ntohs(address.sin_port);
    listen(listener_.get(), 16);
    thread_ = std::jthread([this] { serve(); });
  }
  ~WebServer() { stop(); }

  void stop() { shutdown(listener_.get(), SHUT_RDWR); }
  std::string requests() {
    const std::lock_guard lock(mutex_);
    return requests_;
  }

  uint16_t port = 0;

 private:
  void serve() {
    while (const UniqueFd client{accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
      const std::unique_ptr<SSL, decltype(&SSL_free)> tls(tls_ ? SSL_new(tls_.get()) : nullptr, SSL_free);
      if (tls && (SSL_set_fd(tls.get(), client.get()) != 1 || SSL_accept(tls.get()) != 1)) continue;
      char text[4096];
      const auto receive = [&] {
        return tls ? SSL_read(tls.get(), text, sizeof text) : read(client.get(), text, sizeof text);
      };
      const ssize_t size = receive();
      if (size <= 0) continue;
      {
        const std::lock_guard lock(mutex_);
        requests_.append(text, size);
      }
      tls ? SSL_write(tls.get(), reply_.data(), static_cast<int>(reply_.size()))
          : send(client.get(), reply_.data(), reply_.size(), 0);
      if (lingers_) receive();
    }
  }

  std::string reply_;
  bool lingers_;
  std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> tls_{nullptr, SSL_CTX_free};
  UniqueFd listener_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::mutex mutex_;
  std::string requests_;
  std::jthread thread_;
};

const std::string kOk = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

class HealthCheck : public testing::Test {
 protected:
  Config rules_with(const std::string& health) const {
    return parse_config(
        "ports: [{name: a, iface: a}]\nservices: {web: {encap: mac, backends: [], health: {" + health + "}}}",
        files_.path("rules.yaml"));
  }

  // "up", or the cause of the failure.
  std::string check(const WebServer& server, const std::string& keys,
                    const std::string& timeout = "20s") const {
    const Config config = rules_with(fmt::format("port: {}, timeout: {}, {}", server.port, timeout, keys));
    balance::HealthChecker checker([](const std::string&) {});
    checker.watch({{balance::Address::from_wire("\x7f\0\0\x01", false),
                    *config.layout.settings.get<balance::BalancerSpec>().services.at(0).health}});
    while (checker.results().empty()) checker.step(1s, -1);
    const balance::Health health = checker.results().begin()->second;
    return health.up ? "up" : health.failure;
  }

  // Writes NAME.crt, which is its own authority, and returns a file with the key too.
  std::string make_certificate(const std::string& name, const std::string& subject) const {
    const Outcome made =
        run({"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
             "-subj", "/CN=" + name, "-addext", "subjectAltName=" + subject, "-keyout", "-", "-out",
             files_.path(name + ".crt")});
    EXPECT_EQ(made.status, 0) << made.err;
    return files_.write(name + ".pem", made.out + read_file(files_.path(name + ".crt")));
  }

  ScratchDirectory files_;
};

TEST_F(HealthCheck, TcpPassesWhileThePortIsOpen) {
  WebServer server("");
  EXPECT_EQ(check(server, "type: tcp"), "up");
  EXPECT_EQ(server.requests(), "");
  server.stop();
  EXPECT_EQ(check(server, "type: tcp"), "Connection refused");
}

TEST_F(HealthCheck, HttpSendsThePathAndHostAsWritten) {
  WebServer server(kOk);
  EXPECT_EQ(check(server, "type: http, path: '/a/../b?c={d}#e', host: www.example.org"), "up");
  EXPECT_THAT(server.requests(),
              testing::StartsWith("GET /a/../b?c={d}#e HTTP/1.1\r\nHost: www.example.org\r\n"));
  EXPECT_EQ(check(server, "type: http"), "up");
  EXPECT_THAT(server.requests(),
              HasSubstr(fmt::format("GET / HTTP/1.1\r\nHost: 127.0.0.1:{}\r\n", server.port)));
}

TEST_F(HealthCheck, TheStatusDecides) {
  const std::pair<std::string, std::string> cases[] = {
      {"HTTP/1.0 204 No Content\r\n\r\n", "up"},
      {"HTTP/1.1 103 Early Hints\r\n\r\n" + kOk, "up"},
      {"HTTP/1.1 200 OK\r\n\r\n" + std::string(1 << 20, 'x'), "up"},
      {"HTTP/1.1 503 Busy\r\n\r\n", "status 503"},
      {"SSH-2.0-OpenSSH\r\n", "the reply is not HTTP"},
      {"", "no reply"}};
  for (const auto& [reply, result] : cases)
    EXPECT_EQ(check(WebServer(reply), "type: http"), result) << reply.substr(0, 40);
  EXPECT_EQ(check(WebServer("", "", true), "type: http", "50ms"), "timed out");
  EXPECT_EQ(check(WebServer("HTTP/1.1 200 OK\r\n\r\nslow", "", true), "type: http", "2s"), "up");
}

TEST_F(HealthCheck, ItGoesToTheBackendAndNowhereElse) {
  WebServer other(kOk);
  const std::string elsewhere = fmt::format("http://127.0.0.1:{}/", other.port);
  const WebServer server("HTTP/1.1 302 Found\r\nLocation: " + elsewhere + "\r\n\r\n");
  setenv("http_proxy", elsewhere.c_str(), 1);
  setenv("no_proxy", "", 1);
  EXPECT_EQ(check(server, "type: http, status: 200"), "status 302");
  unsetenv("http_proxy");
  EXPECT_EQ(other.requests(), "");
}

TEST_F(HealthCheck, HttpsVerifiesTheCertificate) {
  if (!is_installed("openssl")) GTEST_SKIP() << "needs openssl";
  WebServer named(kOk, make_certificate("web", "DNS:web.test"));
  const WebServer numbered(kOk, make_certificate("ip", "IP:127.0.0.1"));
  EXPECT_EQ(check(named, "type: https, ca: web.crt, host: web.test"), "up");
  EXPECT_THAT(named.requests(), HasSubstr("\r\nHost: web.test\r\n"));
  EXPECT_EQ(check(named, "type: https, ca: web.crt, host: 'web.test:8443'"), "up");
  EXPECT_EQ(check(numbered, "type: https, ca: ip.crt"), "up");
  EXPECT_EQ(check(named, "type: https, verify: false"), "up");

  EXPECT_THAT(check(named, "type: https, host: web.test"), HasSubstr("certificate"));
  EXPECT_THAT(check(named, "type: https, ca: ip.crt, host: web.test"), HasSubstr("certificate"));
  EXPECT_THAT(check(named, "type: https, ca: web.crt, host: other.test"), HasSubstr("other.test"));
  EXPECT_THAT(check(named, "type: https, ca: web.crt"), HasSubstr("127.0.0.1"));
  EXPECT_NE(check(WebServer(kOk), "type: https, verify: false"), "up");
}

TEST_F(HealthCheck, TheKeysOfHttpsAreCheckedAndPrinted) {
  files_.write("ca.pem", "-----BEGIN CERTIFICATE-----\n");
  files_.write("empty.pem", "");
  for (const std::string keys : {"ca: ca.pem, host: web.test", "verify: false"}) {
    const Config config = rules_with("type: https, port: 443, " + keys);
    EXPECT_TRUE(parse_config(print_config(config), "/elsewhere/printed").layout == config.layout) << keys;
  }
  const std::pair<std::string, std::string> cases[] = {
      {"type: http, ca: ca.pem", "`ca` needs `type: https`"},
      {"type: https, ca: none.pem", "none.pem cannot be read"},
      {"type: https, ca: empty.pem", "holds no certificate"},
      {"type: https, ca: ca.pem, verify: no", "has no effect"},
      {"type: https, host: a@b/", "`host` takes a name"}};
  for (const auto& each : cases)
    EXPECT_THAT(input_error([&] { rules_with("port: 1, " + each.first); }), HasSubstr(each.second));
}

}  // namespace
}  // namespace weir::test
