// Sets with a `url`, against a server on loopback.
#include <fmt/core.h>

#include "tests/control/daemon.h"
#include "tests/control/list_server.h"
#include "tests/support/frames.h"
#include "weir/telemetry/report.h"

namespace weir::test {
namespace {

using testing::AllOf;
using testing::Contains;

// 192.0.2.FIRST and those behind it.
std::string feed_list(unsigned first, unsigned count = 4) {
  std::string list;
  for (unsigned n = first; n < first + count; ++n) list += fmt::format("192.0.2.{}\n", n);
  return list;
}

class Feeds : public testing::Test {
 protected:
  static std::string rules_with(const std::string& set) {
    return with_ports("sets: {bad: " + set +
                      "}\nstages: [{name: s, rules: [{match: {src_ip: {set: bad}}, verdict: drop}]}]");
  }
  std::string rules(const std::string& keys = "", std::string_view path = "/list") const {
    return rules_with(fmt::format("{{url: \"{}\", {}}}", server.url(path), keys));
  }
  // With the journal of the one before.
  void start(const std::string& text) {
    daemon.reset();
    daemon = std::make_unique<Daemon>(text, DaemonOptions{.state = scratch.path("state")});
  }
  void start_with_list(const std::string& keys = "") {
    server.answer(feed_list(1));
    start(rules(keys));
    ASSERT_TRUE(eventually([&] { return drops(1); }));
  }
  void await_download() const {
    ASSERT_TRUE(eventually([&] {
      const Report now = set();
      return (now.has("feed/age_ms") || now.has("feed/error")) && now.number("feed/downloading") == 0;
    }));
  }

  Report set() const {
    return *Report::from_json(daemon->ask("sets", {{"format", "json"}})).items("sets").at(0);
  }
  bool drops(unsigned last) const {
    return daemon->send(ethernet(ipv4(udp(1, 2), {.src = fmt::format("192.0.2.{}", last)}))) == Verdict::Drop;
  }
  Outcome load() const { return daemon->weirctl({"set", "load", "bad"}); }
  std::string metrics() const { return daemon->weirctl({"metrics"}).out; }

  void serve_for_ever(const std::string& part, std::chrono::milliseconds pause) {
    server.answer_by([part, pause](const std::string& /*request*/, const ListServer::Send& send) {
      for (send("HTTP/1.1 200 OK\r\n\r\n"); send(part);) std::this_thread::sleep_for(pause);
    });
  }
  void expect_refusal(const std::string& cause) const {
    const Outcome outcome = load();
    EXPECT_EQ(outcome.status, 1) << cause;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
    EXPECT_TRUE(drops(1) && !drops(100)) << cause;
    EXPECT_EQ(set().number("entries"), 4) << cause;
  }

  ListServer server;
  ScratchDirectory scratch;
  std::unique_ptr<Daemon> daemon;
};

TEST_F(Feeds, RefreshAndRecoverByThemselvesUnderTheUsersChanges) {
  start_with_list("refresh: 1s");
  ASSERT_EQ(daemon->weirctl({"set", "del", "bad", "192.0.2.3"}).status, 0);
  server.answer("", "503 Busy");
  ASSERT_TRUE(eventually([&] { return set().number("feed/failing") == 1; }));
  EXPECT_TRUE(drops(1));
  const std::string trouble =
      "ago; the last one failed: " + server.url() + ": the server answered with the status 503";
  EXPECT_THAT(daemon->ask("status"), AllOf(HasSubstr("FEED FAILED: 'bad' is from "), HasSubstr(trouble)));
  EXPECT_THAT(daemon->ask("sets"), HasSubstr(trouble));
  EXPECT_THAT(metrics(), AllOf(HasSubstr("\nweir_set_feed_failing{set=\"bad\"} 1\n"),
                               HasSubstr("\nweir_set_feed_stale{set=\"bad\"} 0\n")));

  server.answer(feed_list(2));
  ASSERT_TRUE(eventually([&] { return drops(5); }));
  EXPECT_FALSE(drops(1) || drops(3));
  EXPECT_THAT(daemon->ask("status"), HasSubstr("feed:        'bad' is from "));
  EXPECT_THAT(daemon->changes(), Contains(HasSubstr("4 accepted, 0 duplicate, 0 rejected; it had 4")));
  EXPECT_THAT(daemon->log(),
              AllOf(Contains(HasSubstr("keeps its list")), Contains(HasSubstr("downloads again"))));
}

TEST_F(Feeds, AskOnlyForWhatHasChanged) {
  const std::string date = "Mon, 01 Jan 2024 00:00:00 GMT";
  server.answer(feed_list(1), "200 OK", "ETag: \"one\"\r\nLast-Modified: " + date + "\r\n");
  start(rules());
  await_download();
  const std::string version = daemon->status("policy_version");
  server.answer("", "304 Not Modified");
  EXPECT_EQ(load().out, "bad: 4 accepted, 0 rejected; it had 4\n");
  EXPECT_THAT(server.requests(),
              ElementsAre(Not(HasSubstr("If-")), AllOf(HasSubstr("If-None-Match: \"one\"\r\n"),
                                                       HasSubstr("If-Modified-Since: " + date))));

  // The same list is no commit, and a date of this very second proves nothing.
  server.answer(feed_list(1), "200 OK", "Date: " + date + "\r\nLast-Modified: " + date + "\r\n");
  EXPECT_EQ(load().status, 0);
  EXPECT_EQ(load().status, 0);
  EXPECT_THAT(server.requests().back(), Not(HasSubstr("If-")));
  EXPECT_EQ(daemon->status("policy_version"), version);
}

TEST_F(Feeds, BadAnswersChangeNothing) {
  start_with_list("max_size: 100k");
  const std::string other = feed_list(100);
  const std::string packed = run({"gzip"}, other).out;
  const std::string bomb = run({"gzip"}, std::string(2 << 20, '\n') + other).out;
  const std::pair<std::string, std::string> cases[] = {
      {ListServer::response(other, "404 Not Found"), "status 404"},
      {ListServer::response(other, "206 Partial Content"), "status 206"},
      {ListServer::response("", "304 Not Modified"), "status 304"},
      {ListServer::response("", "302 Found", "Location: /again\r\n"), "redirects"},
      {ListServer::response("", "302 Found", "Location: file://" + scratch.write("list", other) + "\r\n"),
       "file"},
      {ListServer::response("<!DOCTYPE html><p>Blocked: 192.0.2.100</p>\n"), "web page"},
      {ListServer::response(""), "empty"},
      {ListServer::response("192.0.2.100\n"), "shrink"},
      {ListServer::response(other + "0.0.0.0/0\n"), "every IPv4 address"},
      {ListServer::response(packed.substr(0, packed.size() - 4)), "cut off"},
      {ListServer::response(bomb), "larger than"},
      {ListServer::response(bomb, "200 OK", "Content-Encoding: gzip\r\n"), "larger than"},
      {"HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n" + other, "/list: "},
      {other, "/list: "}};
  for (const auto& each : cases) {
    server.answer_by([&](const std::string& /*request*/, const ListServer::Send& send) { send(each.first); });
    expect_refusal(each.second);
  }
  serve_for_ever(feed_list(100, 100), 0ms);
  expect_refusal("larger than its `max_size` of 100000 bytes");
  daemon->apply(rules("timeout: 1s"));
  serve_for_ever(other, 50ms);
  expect_refusal("did not end within its `timeout` of 1s");

  daemon->apply(rules());
  server.answer("192.0.2.100\n");
  EXPECT_EQ(daemon->weirctl({"set", "load", "bad", "--force"}).out,
            "bad: 1 accepted, 0 rejected; it had 4\n");
  server.answer("");
  EXPECT_EQ(load().status, 1) << "--force is for one download";
}

TEST_F(Feeds, ACountryIsOneLineThroughARedirectAndGzip) {
  const std::string packed = run({"gzip"},
                                 "2|test|20240101|3|19830705|20240101|+0000\n"
                                 "test|XA|ipv4|192.0.2.0|96|20100101|allocated\n"
                                 "test|XB|ipv4|192.0.2.96|32|20100101|allocated\n"
                                 "test|XA|ipv6|2001:db8::|32|20100101|allocated\n")
                                 .out;
  server.answer_by([&](const std::string& request, const ListServer::Send& send) {
    send(request.starts_with("GET /list") ? ListServer::response("", "301 Moved", "Location: /latest.gz\r\n")
                                          : ListServer::response(packed));
  });
  start(rules("format: rir, where: {country: XA}"));
  await_download();
  EXPECT_EQ(daemon->ask("sets", {{"name", "bad"}}), "192.0.2.0-192.0.2.95\n2001:db8::/32\n");
  daemon->apply(rules("format: rir, where: {country: XB}"));
  await_download();
  EXPECT_TRUE(drops(96) && !drops(95));
  daemon.reset();
}

TEST_F(Feeds, TheLastGoodListIsThereAtTheNextStart) {
  server.answer(feed_list(1), "200 OK", "ETag: \"one\"\r\n");
  start(rules());
  await_download();
  server.answer(feed_list(1), "200 OK", "ETag: \"two\"\r\n");
  ASSERT_EQ(load().status, 0);
  server.answer("<html>Sorry</html>");
  for (int again = 0; again < 2; ++again) {
    start(rules());
    EXPECT_TRUE(drops(1));
    ASSERT_TRUE(eventually([&] { return set().has("feed/error"); }));
    EXPECT_THAT(server.requests().back(), HasSubstr("If-None-Match: \"two\""));
    EXPECT_TRUE(set().has("feed/age_ms"));
  }

  start(rules("", "/other"));
  EXPECT_TRUE(drops(1));
  await_download();
  EXPECT_THAT(server.requests().back(), AllOf(HasSubstr("GET /other"), Not(HasSubstr("If-"))));
  EXPECT_EQ(set().number("feed/stale"), 1);

  start(rules_with("{}"));
  EXPECT_FALSE(drops(1));
  start(rules());
  EXPECT_FALSE(drops(1));
}

TEST_F(Feeds, AListThatCannotBeConfirmedGoesStale) {
  start_with_list("refresh: 1s, timeout: 1s");
  server.answer("", "500 Broken");
  ASSERT_TRUE(eventually([&] { return set().number("feed/stale") == 1; }));
  EXPECT_GT(set().number("feed/age_ms"), 3000);
  EXPECT_THAT(daemon->ask("status"), HasSubstr("'bad' is stale, from "));
  EXPECT_TRUE(drops(1));
}

TEST_F(Feeds, ReloadsAndRollBacksLeaveNoGap) {
  start_with_list();
  daemon->apply(rules("refresh: 1d1h1s"), {{"confirm_within_ms", "60000"}});
  EXPECT_THAT(daemon->ask("rules"), HasSubstr("/list\", refresh: 90001s}\n"));
  EXPECT_EQ(server.requests().size(), 1);
  server.answer(feed_list(2));
  ASSERT_EQ(load().status, 0);
  daemon->ask("rollback");
  EXPECT_TRUE(drops(5) && !drops(1));

  // The daemon serves while a download hangs, and a feed that has gone never lands.
  serve_for_ever("192.0.2.100\n", 50ms);
  daemon->apply(rules("", "/hangs"));
  ASSERT_TRUE(eventually([&] { return server.requests().size() == 3; }));
  EXPECT_TRUE(drops(5));
  server.answer("192.0.2.50\n");
  daemon->apply(rules("", "/short"), {{"confirm_within_ms", "60000"}});
  await_download();
  EXPECT_TRUE(drops(50) && !drops(5));
  server.answer("", "404 Not Found");
  daemon->ask("rollback");
  EXPECT_TRUE(drops(5) && !drops(50));

  daemon->apply(with_ports(""));
  EXPECT_THAT(daemon->ask("status", {{"format", "json"}}), HasSubstr(R"("feeds":[])"));
}

TEST_F(Feeds, AListLoadedByHandLastsUntilTheNextDownload) {
  server.answer(feed_list(1), "200 OK", "ETag: \"one\"\r\n");
  start(rules());
  await_download();
  ASSERT_EQ(daemon->weirctl({"set", "load", "bad", "-"}, feed_list(100)).status, 0);
  EXPECT_TRUE(drops(100) && !drops(1));
  EXPECT_THAT(daemon->weirctl({"set", "load", "bad", "--dry-run"}).err, HasSubstr("name a file"));
  ASSERT_EQ(load().status, 0);
  EXPECT_THAT(server.requests().back(), Not(HasSubstr("If-")));
  EXPECT_TRUE(drops(1) && !drops(100));
}

TEST_F(Feeds, KeysInTheUrlAreSentAndNotShown) {
  server.answer(feed_list(1) + "junk\n");
  start(rules_with("{url: \"" + server.url("/list?key=s3cret").insert(7, "me:s3cret@") + "\"}"));
  await_download();
  EXPECT_THAT(server.requests().at(0), AllOf(HasSubstr("?key=s3cret "), HasSubstr("Authorization: Basic")));
  server.answer("", "403 Forbidden");
  std::string shown =
      load().err + daemon->ask("status") + daemon->ask("sets", {{"format", "json"}}) + metrics();
  for (const std::vector<std::string>& lines : {daemon->log(), daemon->changes()}) {
    for (const std::string& line : lines) shown += line;
  }
  EXPECT_THAT(shown, AllOf(HasSubstr(server.url("/list?...")), Not(HasSubstr("s3cret"))));
}

TEST_F(Feeds, MoreThanRunAtOnceAllGetTheirTurn) {
  server.answer(feed_list(1));
  std::string sets;
  for (int n = 0; n < 20; ++n) sets += fmt::format("s{}: {{url: \"{}\"}}, ", n, server.url());
  start(with_ports("sets: {" + sets + "}"));
  EXPECT_TRUE(eventually([&] { return server.requests().size() == 20; }));
  EXPECT_TRUE(eventually([&] { return daemon->ask("sets").find("no download yet") == std::string::npos; }));
}

TEST_F(Feeds, BadKeysAreRefusedAndReadingTheFileDownloadsNothing) {
  parse_config(rules(), "f");
  const std::string url = "url: \"" + server.url() + "\"";
  const std::pair<std::string, std::string> cases[] = {
      {"url: drop.txt", "no URL"},
      {"url: \"file:///tmp/list\"", "write `file`"},
      {"url: \"http://127.0.0.1/a b\"", "no URL"},
      {"url: \"http://127.0.0.1/\\0\"", "no URL"},
      {"url: \"" + server.url() + std::string(4096, 'a') + '"', "4096"},
      {url + ", file: a", "takes no `file`"},
      {url + ", refresh: 10ms", "from 1s to 365d"},
      {url + ", timeout: 2h", "from 1s to 1h"},
      {url + ", max_size: 1G", "max_size is '1G'"},
      {"refresh: 1h", "for a set with a `url`"}};
  for (const auto& each : cases) {
    EXPECT_THAT(failure_of<InputError>([&] { parse_config(rules_with('{' + each.first + '}'), "f"); }),
                HasSubstr(each.second));
  }
  EXPECT_THAT(server.requests(), IsEmpty());
}

}  // namespace
}  // namespace weir::test
