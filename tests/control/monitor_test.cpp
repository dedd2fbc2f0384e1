// Metrics and top.
#include <fmt/core.h>
#include <sys/socket.h>

#include "tests/control/daemon.h"
#include "tests/support/paths.h"
#include "tests/support/scrape.h"
#include "weir/telemetry/http/exporter.h"
#include "weir/telemetry/load_meter.h"
#include "weir/telemetry/overview.h"
#include "weir/telemetry/prometheus.h"
#include "weir/telemetry/top_view.h"

namespace weir::test {
namespace {

using testing::StartsWith;

DaemonOptions with_one_busy_port() {
  const QueueReport queue{.id = 3, .lcore = 1, .rx = {5, 500}, .losses = {.ring_full = 2}};
  return {.ports = {.ports = {{.name = "wan",
                               .iface = "test0",
                               .mode = "native",
                               .losses = queue.losses,
                               .queues = {queue},
                               .standby = {4, 240},
                               .carrier_losses = 6,
                               .tx_stalls = 1}}}};
}

TEST(Metrics, CountExactlyAndKeepAwkwardNames) {
  Daemon daemon(
      usual_rules() +
          "services: {web: {encap: ipip, source: 192.0.2.9, backends: [{address: 192.0.2.8, weight: 3}]}}",
      with_one_busy_port());
  client::Batch batch;
  const std::pair<std::string, std::string> names[] = {
      {R"(a"b\c\n)", R"(a\"b\\c\\n)"},
      {"} 1 # {x=,", "} 1 # {x=,"},
      {"null", "null"},
      {"été\u2028世界\U0001F30A", "été\u2028世界\U0001F30A"}};
  uint16_t port = 1;
  for (const auto& [name, label] : names) add_drop(batch, name, port++);
  ASSERT_TRUE(daemon.connect().commit(batch).ok());
  for (const uint16_t to : {1, 2, 3, 4, 53, 53, 80}) daemon.send_udp(to);

  const std::string page = daemon.weirctl({"metrics"}).out;
  for (const auto& [name, label] : names)
    EXPECT_EQ(series_value(page, fmt::format(R"(weir_rule_packets_total{{stage="edge",rule="{}"}})", label)),
              1);
  const std::pair<const char*, double> expected[] = {
      {"weir_received_packets_total", 7},
      {R"(weir_verdict_packets_total{verdict="drop"})", 6},
      {R"(weir_stage_rules{stage="edge"})", 6},
      {R"(weir_port_lost_packets_total{port="wan",cause="ring_full"})", 2},
      {R"(weir_queue_rx_bytes_total{port="wan",queue="3"})", 500},
      {R"(weir_backend_weight{service="web",backend="192.0.2.8"})", 3},
      {R"(weir_port_standby_packets_total{port="wan"})", 4},
      {R"(weir_port_standby_bytes_total{port="wan"})", 240},
      {R"(weir_port_carrier_losses_total{port="wan"})", 6},
      {R"(weir_port_tx_stalls_total{port="wan"})", 1},
      {R"(weir_port_up{port="wan"})", 0}};
  for (const auto& [series, value] : expected) EXPECT_EQ(series_value(page, series), value) << series;
  if (!is_installed("promtool")) GTEST_SKIP() << "promtool is not installed";
  const Outcome checked = run({"promtool", "check", "metrics"}, page);
  EXPECT_EQ(checked.status, 0) << checked.out << checked.err;
}

TEST(Metrics, OfManyRulesOnlyTheBusiestAreListedByTotalOrByRate) {
  Daemon daemon;
  client::Batch batch;
  for (uint16_t port = 1000; port < 21000; ++port) add_drop(batch, std::to_string(port), port);
  ASSERT_TRUE(daemon.connect().commit(batch).ok());
  for (const uint16_t port : {20999, 20999, 20999, 1001, 1001, 53}) daemon.send_udp(port);
  const std::string page = daemon.weirctl({"metrics", "--rules", "2"}).out;
  EXPECT_THAT(page, HasSubstr("counter\nweir_rule_packets_total{stage=\"edge\",rule=\"20999\"} 3\n"
                              "weir_rule_packets_total{stage=\"edge\",rule=\"1001\"} 2\n# HELP"));
  EXPECT_EQ(series_value(page, "weir_rules_not_exported"), 20000);
  EXPECT_EQ(daemon.weirctl({"metrics", "--rules", "10001"}).status, 2);

  daemon.ask("top");
  daemon.send_udp(19000);
  const Report top = Report::from_json(daemon.ask("top", {{"rules", "2"}}));
  const std::vector<const Report*> rules = top.items("rules");
  ASSERT_EQ(rules.size(), 2U);
  EXPECT_EQ(rules[0]->text("name"), "19000");
  EXPECT_GT(rules[0]->number("pps"), 0);
  EXPECT_EQ(rules[1]->number("pps"), 0);
}

TEST(Metrics, OtherThreadsGetThemWithoutTheSocketUntilTheDaemonStops) {
  const auto mailbox = std::make_shared<telemetry::OverviewMailbox>(1);
  Daemon daemon(usual_rules(), {.monitors = mailbox});
  for (const int sent : {1, 2}) {
    daemon.send_udp(53);
    const Report overview = mailbox->fetch();
    EXPECT_EQ(overview.number("stats/verdicts/drop/packets"), sent);
    EXPECT_EQ(overview.number("status/clients"), 0);
    EXPECT_EQ(overview.number("rules_left_out"), 1);
    EXPECT_EQ(series_value(telemetry::prometheus_text(overview),
                           R"(weir_rule_packets_total{stage="edge",rule="dns"})"),
              sent);
  }
  daemon.stop();
  EXPECT_THAT(failure_of([&] { mailbox->fetch(); }), HasSubstr("shutting down"));
}

TEST(Exporter, ServesPastIdleDeafAndBadScrapers) {
  telemetry::Exporter exporter("0");
  EXPECT_THAT(exporter.url(), StartsWith("http://127.0.0.1:"));
  std::atomic<bool> broken = false;
  const std::string page(size_t{8} << 20, 'x');
  exporter.start([&] { return broken ? throw Error("no daemon") : page; });
  const auto open = [&](std::string_view request) {
    return send_to_loopback(UniqueFd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)), exporter.port(),
                            request);
  };
  std::vector<UniqueFd> stuck;
  while (stuck.size() < 60)
    stuck.push_back(open(stuck.size() == 50 ? "GET /metrics HTTP/1.1\r\n\r\n" : "GET /met"));
  const std::pair<std::string, std::string> cases[] = {
      {"GET /metrics?x HTTP/1.1\r\nHost: a\r\n\r\n", "200"},
      {"HEAD /metrics HTTP/1.0\n\n", "200"},
      {"GET / HTTP/1.1\r\n\r\n", "404"},
      {"POST /metrics HTTP/1.1\r\n\r\n", "405"},
      {"GET / HTTP/1.1\r\nA: " + std::string(8192, 'a') + "\r\n\r\n", "431"}};
  for (const auto& [request, status] : cases) {
    const std::string answer = read_until_closed(open(request));
    EXPECT_EQ(answer.substr(0, 12), "HTTP/1.1 " + status);
    EXPECT_EQ(answer.ends_with(page), request.starts_with("GET /metrics"));
  }
  EXPECT_THAT(read_until_closed(open("\xff\n\n")), Not(HasSubstr(" 200 ")));
  EXPECT_EQ(read_until_closed(stuck.front()), "") << "the oldest made room";
  broken = true;
  EXPECT_THAT(read_until_closed(open(cases[0].first)), StartsWith("HTTP/1.1 503"));
  EXPECT_THAT(failure_of([&] { telemetry::Exporter(std::to_string(exporter.port())).port(); }),
              HasSubstr("in use"));
  for (const char* bad : {"", "65536", "localhost:1", "::1:1", ":1"})
    EXPECT_THAT(failure_of<InputError>([&] { telemetry::Exporter(bad).port(); }), HasSubstr("expected PORT"));
}

TEST(Exporter, ListensOnAnAddressThatIsNotAssignedYet) {
  for (const std::string address : {"203.0.113.77", "[2001:db8::77]"}) {
    const telemetry::Exporter exporter(address + ":0");
    EXPECT_THAT(exporter.url(), StartsWith("http://" + address + ":"));
    EXPECT_FALSE(exporter.is_assigned());
  }
  EXPECT_TRUE(telemetry::Exporter("0").is_assigned());
}

TEST(Exporter, CutsOffAScraperThatKeepsTrickling) {
  telemetry::Exporter exporter("0");
  exporter.start([] { return "page"; });
  const auto start = std::chrono::steady_clock::now();
  const UniqueFd slow =
      send_to_loopback(UniqueFd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)), exporter.port(), "GET /");
  while (send(slow.get(), "a", 1, MSG_NOSIGNAL) == 1 && std::chrono::steady_clock::now() - start < 20s)
    std::this_thread::sleep_for(200ms);
  EXPECT_GE(std::chrono::steady_clock::now() - start, 10s);
  EXPECT_LT(std::chrono::steady_clock::now() - start, 20s);
}

TEST(Top, GivesRatesAndFitsEveryTerminal) {
  const auto reading = [](int second, int packets) {
    return Report::from_json(fmt::format(
        R"({{"clock_seconds": {0}, "workers": [{{"id": 0, "busy_seconds": {2}}}], "alarms": ["NOT READY"],
             "status": {{"congested": true, "ports": [{{"mode": "native"}}]}},
             "stats": {{"packets": {1}, "bytes": {1}00, "verdicts": {{"drop": {{"packets": {1}}}}},
                        "ports": [{{"name": "wan", "losses": {{"total": {0}, "nic": {0}}},
                                    "queues": [{{"id": 0, "rx": {{"packets": {1}}}}}]}}]}},
             "rules": [{{"name": "{3}\u001b[2J", "stage": "edge", "pps": 999999}}]}})",
        second, packets, second / 4.0, std::string(200, 'n')));
  };
  const telemetry::View view = telemetry::top_view(reading(1, 1000), reading(3, 25680));
  const std::string json = telemetry::view_json(view);
  for (const char* part : {R"({"verdict":"all","pps":12340,"bps":9872000,)", R"({"worker":0,"load":0.2500})",
                           R"({"queue":"wan/0","rx_pps":12340,)", R"("cause":"nic","pps":1,"packets":3)",
                           "CONGESTED", "NOT READY"})
    EXPECT_THAT(json, HasSubstr(part));
  EXPECT_THAT(telemetry::draw(view, {80, 24}, false),
              testing::IsSupersetOf({HasSubstr("12.3k"), HasSubstr("nn~    1.00M")}));
  for (const size_t columns : {0, 1, 2, 13, 20, 40, 79, 300}) {
    for (const size_t rows : {0, 1, 2, 3, 7, 12, 30}) {
      const std::vector<std::string> lines = telemetry::draw(view, {columns, rows}, false);
      EXPECT_LE(lines.size(), rows);
      for (const std::string& line : lines)
        EXPECT_TRUE(line.size() <= columns && line.find('\033') == std::string::npos) << line;
    }
  }
}

TEST(Top, PrintsOnePlainFrameToAPipeAndGivesATerminalBack) {
  const Daemon daemon(usual_rules(), with_one_busy_port());
  const Outcome plain = daemon.weirctl({"top", "--interval", "100ms"});
  EXPECT_EQ(plain.status, 0);
  EXPECT_THAT(plain.out,
              testing::AllOf(HasSubstr("wan/3"), HasSubstr("{forward: lan}"), Not(HasSubstr("\033"))));

  // `script` lends a terminal. Once top has put it in raw mode, a signal ends it.
  if (!is_installed("script")) GTEST_SKIP() << "script is not installed";
  const std::string shell = fmt::format(
      "before=$(stty -g); TERM=xterm '{}' --control '{}' top </dev/tty & "
      "while [ \"$(stty -g)\" = \"$before\" ] && kill -0 $!; do sleep 0.01; done; kill $!; wait $!; "
      "echo status $?; [ \"$(stty -g)\" = \"$before\" ] && echo restored",
      build_path("bin/weirctl").native(), daemon.socket());
  EXPECT_THAT(
      run({"env", "SHELL=/bin/sh", "script", "-qc", shell, "/dev/null"}).out,
      testing::AllOf(HasSubstr("\033[?25h\033[?1049l"), HasSubstr("status 143"), HasSubstr("restored")));
}

TEST(LoadMeter, CountsOnlyTheTimeOfBurstsWithPackets) {
  struct SlowPorts {
    bool receive(Burst& /*burst*/) noexcept {
      std::this_thread::sleep_for(5ms);
      return true;
    }
    void dispatch(Burst& /*burst*/) noexcept {}
  } slow;
  telemetry::LoadMeter meter;
  auto ports = meter.around(slow);
  const auto burst = std::make_unique<Burst>();
  ports.receive(*burst);
  EXPECT_EQ(meter.busy_seconds(), 0);
  burst->size = 1;
  ports.receive(*burst);
  ports.dispatch(*burst);
  const double after_one = meter.busy_seconds();
  EXPECT_GT(after_one, 0.001);

  // A full burst is counted once the queue runs dry.
  burst->size = kMaxBurst;
  ports.receive(*burst);
  ports.dispatch(*burst);
  burst->size = 0;
  ports.receive(*burst);
  EXPECT_GT(meter.busy_seconds(), after_one + 0.001);
}

}  // namespace
}  // namespace weir::test
