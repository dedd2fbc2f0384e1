// The receiver and the daemon in this process, with the test as their peer on loopback.
#include <arpa/inet.h>
#include <sys/eventfd.h>

#include <mutex>

#include "tests/modules/flowspec/messages.h"
#include "tests/modules/flowspec/rig/model.h"
#include "tests/support/paths.h"
#include "weir/modules/flowspec/receiver/receiver.h"

namespace weir::test {
namespace {

using namespace std::chrono_literals;

class Receiving : public testing::Test {
 protected:
  void SetUp() override {
    settings.listener = {.local = flowspec::Endpoint::parse("127.0.0.1:0"), .users = {geteuid()}};
    settings.keeper = {.socket = socket_path, .stage = "fs"};
    settings.table.translation.redirects = flowspec::parse_redirects(kModelRedirects);
    settings.settle = 50ms;
    weir.emplace(socket_path);
  }
  void TearDown() override { stop(); }

  void start() {
    stop_ = UniqueFd(eventfd(0, EFD_CLOEXEC));
    receiver_.emplace(settings, [this](std::string_view line) {
      const std::lock_guard lock(mutex_);
      log_.append(line).append("\n");
    });
    thread_ = std::thread([this] { receiver_->run(stop_.get()); });
  }
  void stop() {
    if (!thread_.joinable()) return;
    eventfd_write(stop_.get(), 1);
    thread_.join();
    receiver_.reset();
  }

  UniqueFd dial() const {
    UniqueFd made(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const sockaddr_in address{AF_INET, htons(receiver_->local().port), {htonl(INADDR_LOOPBACK)}};
    if (connect(made.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
      throw_errno("cannot connect");
    return made;
  }
  void greet() {
    peer = dial();
    say(bgp_greeting());
  }
  void say(const Bytes& bytes) const {
    ASSERT_EQ(send(peer.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), bytes.size());
  }
  static bool hears(const UniqueFd& from, const Bytes& wanted) {
    Bytes heard;
    for (char buffer[4096]; heard.find(wanted) == Bytes::npos;) {
      const ssize_t size =
          is_readable(from.get(), kLongWait) ? recv(from.get(), buffer, sizeof buffer, 0) : 0;
      if (size <= 0) return false;
      heard.append(buffer, size);
    }
    return true;
  }

  // The numbers of routes in force, stale and left out.
  [[nodiscard]] bool has(unsigned in_force, unsigned stale = 0, unsigned left_out = 0) const {
    return eventually([&] {
      const Report now = weir->routes();
      return now.number("in_force") == in_force && now.number("stale") == stale &&
             now.number("left_out") == left_out;
    });
  }
  static Bytes frame_to(unsigned host, uint16_t from = 1000, uint16_t to = 2000) {
    return ethernet(ipv4(udp(from, to), {.dst = fmt::format("198.51.100.{}", host)}));
  }
  // Such as "13", of the hosts 1 to 9.
  std::string dropped() {
    std::string hosts;
    for (unsigned host = 1; host <= 9; ++host)
      hosts += weir->feeder().send(frame_to(host)).first == "drop" ? std::to_string(host) : "";
    return hosts;
  }
  // The host 1 must be dropped all the while.
  [[nodiscard]] bool comes_to_drop(const std::string& hosts) {
    return eventually([&] {
      const std::string now = dropped();
      EXPECT_TRUE(now.starts_with('1'));
      return now == hosts;
    });
  }
  std::string log() {
    const std::lock_guard lock(mutex_);
    return log_;
  }

  ScratchDirectory scratch;
  const std::string socket_path = scratch.path("control.sock");
  flowspec::Receiver::Settings settings;
  std::optional<Served> weir;
  UniqueFd peer;

 private:
  std::optional<flowspec::Receiver> receiver_;
  UniqueFd stop_;
  std::thread thread_;
  std::mutex mutex_;
  std::string log_;
};

TEST_F(Receiving, RandomRoutesAgreeWithTheRfc) {
  settings.table.translation.any_destination = true;
  start();
  greet();
  FlowspecModel model(1, false);
  for (int round = 0; round < 3; ++round) {
    for (const ModelRoute& route : model.remove_routes(round == 0 ? 0 : 120))
      say(withdrawal(route.nlri(), route.ipv6));
    model.add_routes(round == 0 ? 200 : 120);
    for (const ModelRoute& route : model.routes())
      say(announcement(route.nlri(), route.communities(), route.ipv6));
    ASSERT_TRUE(eventually([&] { return model.is_listed_by(*weir); })) << log();
    model.compare(*weir, 3000);
  }
}

TEST_F(Receiving, ARateCoversBothPortsTogether) {
  start();
  greet();
  say(announcement(to_host(1) + from_hex("048135"), {0x800cULL << 48 | std::bit_cast<uint32_t>(100.0F)}));
  say(announcement(to_host(2), {0x8006ULL << 48 | std::bit_cast<uint32_t>(42'000.0F)}));
  say(announcement(to_host(3), {0x8006ULL << 48 | std::bit_cast<uint32_t>(0.5F)}));
  say(announcement(to_host(4), {0x8006ULL << 48 | std::bit_cast<uint32_t>(INFINITY)}));
  ASSERT_TRUE(has(4)) << log();
  // Each has a tenth of a second's worth at once: 10 packets, and 4,200 bytes.
  for (unsigned i = 0; i < 200; ++i) {
    weir->feeder().add(i % 2 == 0 ? frame_to(1, 53, 9) : frame_to(1, 9, 53), 100'000 * kSecond);
    weir->feeder().add(frame_to(2), 100'000 * kSecond);
    weir->feeder().send();
  }
  const Report listing = weir->routes();
  EXPECT_EQ(listing.items("routes")[0]->number("policed"), 190);
  EXPECT_NEAR(listing.items("routes")[1]->number("policed"), 200 - 4200.0 / frame_to(2).size(), 1);
}

TEST_F(Receiving, LeavesOutWholeWhatItCannotExpressAndSaysSo) {
  start();
  greet();
  say(announcement(to_host(1)) + announcement(to_host(2)));
  ASSERT_TRUE(has(2));
  say(announcement(to_host(2), {0x8008fde800000009}) + announcement(from_hex("038111")) +
      announcement(from_hex("0100")) + announcement(to_host(3) + from_hex("638101")) +
      announcement(to_host(4) + from_hex("048135078108")));
  ASSERT_TRUE(has(2, 0, 4));
  EXPECT_EQ(dropped(), "1");
  EXPECT_THAT(log(), HasSubstr("left out ipv4 proto udp -> discard: it has no destination prefix"));
  const Outcome shown = run({build_path("bin/weirctl"), "--control", socket_path, "flowspec"});
  EXPECT_EQ(shown.out,
            "stage fs: session with 127.0.0.1 in AS 4200000000; 2 routes in force, 4 LEFT OUT\n"
            "     PACKETS           BYTES      POLICED  ROUTE\n"
            "           1              42            -  dst 198.51.100.1/32 -> discard\n"
            "           -               -            -  dst 198.51.100.2/32 -> redirect 65000:9 (LEFT OUT: "
            "--redirect does not name 65000:9)\n"
            "           0               0            -  dst 198.51.100.4/32 port 53 icmp-type 8 -> discard "
            "(no packet can match)\n"
            "           -               -            -  dst 0.0.0.0/0 -> discard (LEFT OUT: it has no "
            "destination prefix, and --any-destination is not given)\n"
            "           -               -            -  ipv4 proto udp -> discard (LEFT OUT: it has no "
            "destination prefix, and --any-destination is not given)\n"
            "           -               -            -  ipv4 0x0120c6336403638101 -> discard (LEFT OUT: it "
            "is malformed: the component type 99 is unknown)\n");
  EXPECT_THAT(weir->ask("metrics"), HasSubstr("weir_flowspec_routes{stage=\"fs\",state=\"left_out\"} 4\n"));
  EXPECT_THAT(weir->ask("status"), HasSubstr("4 LEFT OUT"));
}

TEST_F(Receiving, RoutesPastTheCapWaitForRoom) {
  settings.table.most_routes = 2;
  start();
  greet();
  for (unsigned host = 1; host <= 5; ++host) say(announcement(to_host(host)));
  ASSERT_TRUE(eventually([&] { return weir->routes().number("left_out_total") == 3; }));
  EXPECT_EQ(dropped(), "12");
  say(withdrawal(to_host(2)));
  EXPECT_TRUE(comes_to_drop("13"));
  say(withdrawal(to_host(3)) + withdrawal(to_host(4)));
  EXPECT_TRUE(hears(peer, bgp_message(5, from_hex("00010085")))) << "it has forgotten the fifth";
}

TEST_F(Receiving, ADamagedUpdateChangesNoOtherRule) {
  start();
  greet();
  say(announcement(to_host(1)) + announcement(to_host(2)));
  ASSERT_TRUE(has(2));
  say(bgp_message(
      2, update_body(mp_reach(with_length(to_host(2))) + mandatory_attributes() + from_hex("c0100100"))));
  EXPECT_TRUE(comes_to_drop("1"));
  say(bgp_message(2, update_body(mp_reach(with_length(to_host(3)) + "\x50\x01") + mandatory_attributes())));
  EXPECT_TRUE(hears(peer, bgp_message(3, from_hex("0309"))));
  ASSERT_TRUE(has(0, 1));
  EXPECT_EQ(dropped(), "1");
  EXPECT_EQ(weir->routes().number("damaged_updates"), 2);
  EXPECT_THAT(log(), HasSubstr("EXTENDED_COMMUNITIES is malformed; the message was ffff"));
}

TEST_F(Receiving, RulesOutlastASessionAndARestartAndKeepTheirCounters) {
  start();
  greet();
  say(announcement(to_host(1)) + announcement(to_host(2)) + announcement(to_host(3)) + end_of_rib());
  ASSERT_TRUE(has(3));
  peer = UniqueFd();
  ASSERT_TRUE(has(0, 3));
  greet();
  say(announcement(to_host(4)) + announcement(to_host(1)) + announcement(to_host(3)));
  EXPECT_TRUE(comes_to_drop("1234"));
  say(end_of_rib());
  EXPECT_TRUE(comes_to_drop("134"));

  const double counted = weir->routes().items("routes")[0]->number("packets");
  stop();
  EXPECT_TRUE(hears(peer, bgp_message(3, from_hex("0602"))));
  start();
  greet();
  // A wider route that accepts must come behind the stale ones.
  say(announcement(from_hex("0118c63364"), {}));
  ASSERT_TRUE(has(1, 3));
  EXPECT_EQ(dropped(), "134");
  say(announcement(to_host(1)) + end_of_rib());
  EXPECT_TRUE(comes_to_drop("1"));
  EXPECT_GT(weir->routes().items("routes")[0]->number("packets"), counted + 1);
}

TEST_F(Receiving, AnEarlyEndOfRibLeavesNoGap) {
  settings.settle = 1h;
  start();
  greet();
  say(announcement(to_host(1)));
  ASSERT_TRUE(has(1));
  peer = UniqueFd();
  ASSERT_TRUE(has(0, 1));
  greet();
  say(end_of_rib() + announcement(to_host(2)));
  ASSERT_TRUE(has(1, 1));
  EXPECT_EQ(dropped(), "12");
}

TEST_F(Receiving, RulesAreRenewedAndEndAfterTheStatedTime) {
  settings.keeper.keep = 400ms;
  start();
  greet();
  say(announcement(to_host(1)));
  ASSERT_TRUE(has(1));
  const auto version = [&] {
    return Report::from_json(weir->ask("status", {{"format", "json"}})).number("policy_version");
  };
  const double first = version();
  EXPECT_TRUE(eventually([&] { return version() >= first + 4 && dropped() == "1"; }));
  peer = UniqueFd();
  EXPECT_TRUE(eventually([&] { return dropped().empty(); }));
  greet();
  say(announcement(to_host(2)));
  ASSERT_TRUE(has(1));
  stop();
  EXPECT_TRUE(has(0));
  EXPECT_EQ(dropped(), "");
}

TEST_F(Receiving, FollowsTheDaemonThroughRestarts) {
  const std::string state = scratch.path("state");
  start();
  greet();
  say(announcement(to_host(1)) + announcement(to_host(2)) + announcement(to_host(3)));
  ASSERT_TRUE(has(3));
  weir.emplace(socket_path, state);
  ASSERT_TRUE(has(3)) << "it had saved nothing";
  weir.reset();
  say(withdrawal(to_host(2)) + announcement(to_host(4)));
  weir.emplace(socket_path, state);
  EXPECT_TRUE(comes_to_drop("134"));

  stop();
  weir.emplace(socket_path, state);
  start();
  greet();
  say(announcement(to_host(5)) + announcement(to_host(1)));
  EXPECT_TRUE(comes_to_drop("1345"));
  say(end_of_rib());
  EXPECT_TRUE(comes_to_drop("15"));
}

TEST_F(Receiving, PutsBackWhatIsDeletedAndLeavesTheOperatorsRules) {
  start();
  greet();
  say(announcement(to_host(1)) + announcement(to_host(2)) + announcement(to_host(3)));
  ASSERT_TRUE(has(3));
  client::Batch batch;
  batch.add("fs", client::TextRule{"{name: mine, match: {dst_ip: 198.51.100.3}, verdict: pass}"});
  batch.remove("fs", flowspec::route_name('\1' + to_host(2)));
  batch.remove("fs", flowspec::route_name('\1' + to_host(3)));
  weir->commit(batch);
  EXPECT_TRUE(comes_to_drop("12"));
}

TEST_F(Receiving, AnOperatorsRuleHasNoRouteSentAgain) {
  start();
  greet();
  say(announcement(to_host(1)));
  ASSERT_TRUE(has(1));
  // A route that is sent again loses this change.
  client::Batch batch;
  batch.put("fs",
            client::TextRule{fmt::format("{{name: {}, match: {{dst_ip: 198.51.100.0/30}}, verdict: drop}}",
                                         flowspec::route_name('\1' + to_host(1)))});
  batch.add("fs", client::TextRule{"{name: mine, match: {dst_ip: 198.51.100.9}, verdict: drop}"});
  weir->commit(batch);
  for (unsigned host = 4; host <= 6; ++host) {
    say(announcement(to_host(host)));
    ASSERT_TRUE(has(host - 2));
    std::this_thread::sleep_for(150ms);
  }
  EXPECT_EQ(dropped(), "1234569");
}

TEST_F(Receiving, ARouteWhoseTargetHasGoneHoldsUpNoOther) {
  start();
  greet();
  say(announcement(to_host(1)));
  ASSERT_TRUE(has(1));
  weir.emplace(socket_path, "", "stages: [{name: fs}]");
  say(announcement(to_host(2), {0x8008fde800000002}) + announcement(to_host(3)));
  ASSERT_TRUE(has(2, 0, 1));
  EXPECT_EQ(dropped(), "13");
}

TEST_F(Receiving, RefusesOtherUsersAndASecondSession) {
  const Bytes rejected = bgp_message(3, from_hex("0605"));
  start();
  greet();
  say(announcement(to_host(1)));
  ASSERT_TRUE(has(1));
  EXPECT_TRUE(hears(dial(), rejected));
  EXPECT_TRUE(has(1));
  stop();
  settings.listener.users = {geteuid() + 1};
  start();
  EXPECT_TRUE(hears(dial(), rejected));
  EXPECT_THAT(log(), HasSubstr(fmt::format("it belongs to the user {}", geteuid())));
  stop();
  settings.listener = {settings.listener.local, flowspec::Endpoint::parse_address("127.0.0.2")};
  start();
  EXPECT_TRUE(hears(dial(), rejected));
}

TEST_F(Receiving, TheCommandLineSaysWhatIsWrong) {
  const std::pair<std::string, std::string> cases[] = {
      {"--stage fs", "give --listen and --stage"},
      {"--stage fs --listen 1179", "--listen: found '1179'"},
      {"--stage fs --listen 0.0.0.0:0", "name it with --peer"},
      {"--stage fs --listen 127.0.0.1:0 --keep 1ms", "--keep: it takes 1s"},
      {"--stage fs --listen 127.0.0.1:0 --max-routes 1G", "from 1 to 2000000"},
      {"--stage fs --listen 127.0.0.1:0 --redirect 1:1=lan", "expected such as 65000:100=forward:PORT"},
      {"--stage fs --listen 127.0.0.1:0 --redirect 1:1=forward:dmz", "'dmz'"},
      {"--stage fs --listen 127.0.0.1:0 --redirect 1:1=goto:first", "no such stage behind 'fs'"},
      {"--stage rest --listen 127.0.0.1:0", "name one that it declares empty"},
      {"--stage other --listen 127.0.0.1:0", "weir has no stage 'other'"}};
  for (const auto& [options, message] : cases) {
    const Outcome outcome = run(split_words(fmt::format(
        "timeout 20 {} flowspec --control {} {}", build_path("bin/weir").string(), socket_path, options)));
    EXPECT_EQ(outcome.status, 2) << options;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

}  // namespace
}  // namespace weir::test
