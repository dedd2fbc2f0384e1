// Claiming the socket, and the server's start and end.
#include <grp.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "tests/control/daemon.h"
#include "weir/client/wire.h"

namespace weir::test {
namespace {

unsigned mode_of(const std::string& path) {
  return static_cast<unsigned>(std::filesystem::status(path).permissions());
}

UniqueFd listen_at(const std::string& path) {
  UniqueFd listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_un address = wire::socket_address(path);
  EXPECT_EQ(bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  EXPECT_EQ(listen(listener.get(), 8), 0);
  return listener;
}

TEST(ControlSocket, IsForItsOwnerWhateverTheUmaskAndGoesAtExit) {
  const ScratchDirectory scratch;
  const std::string path = scratch.path("run/weir/control.sock");
  const mode_t mask = umask(0);
  {
    const ControlSocket socket(path);
    EXPECT_EQ(mode_of(path), 0600U);
    EXPECT_EQ(mode_of(scratch.path("run/weir")), 0755U);
  }
  umask(mask);
  EXPECT_FALSE(std::filesystem::exists(path));
}

TEST(ControlSocket, FollowsTheRuleFilesGroup) {
  const gid_t gid = geteuid() == 0 ? 4242 : getegid();
  const std::string shared = usual_rules() + "control: {group: " + std::to_string(gid) + "}\n";
  Daemon daemon(shared);
  struct stat found {};
  ASSERT_EQ(stat(daemon.socket().c_str(), &found), 0);
  EXPECT_EQ(found.st_gid, gid);
  EXPECT_EQ(mode_of(daemon.socket()), 0660U);

  daemon.apply(usual_rules());
  EXPECT_EQ(mode_of(daemon.socket()), 0600U);
  for (const char* dry_run : {"0", "1"}) {
    EXPECT_THAT(failure_of([&] {
                  daemon.apply(with_ports("control: {group: no-such-group}"), {{"dry_run", dry_run}});
                }),
                HasSubstr("no group 'no-such-group'"));
  }
  EXPECT_EQ(mode_of(daemon.socket()), 0600U);
  EXPECT_EQ(daemon.send_udp(53), Verdict::Drop);
}

TEST(ControlSocket, ReplacesOneThatADeadOrDyingDaemonLeft) {
  const ScratchDirectory scratch;
  const std::string path = scratch.path("control.sock");
  listen_at(path);
  EXPECT_NO_THROW(ControlSocket{path});

  std::thread dying([listener = listen_at(path)]() mutable {
    std::this_thread::sleep_for(50ms);
    listener = {};
  });
  EXPECT_NO_THROW(ControlSocket{path});
  dying.join();
}

TEST(ControlSocket, LeavesALiveDaemonAndOtherFilesAlone) {
  Daemon daemon;
  EXPECT_THAT(failure_of([&] { ControlSocket{daemon.socket()}; }),
              HasSubstr("another weir is already listening"));
  EXPECT_THAT(daemon.ask("status"), HasSubstr("is running"));
  EXPECT_THAT(failure_of([&] { ControlSocket{daemon.rule_file()}; }), HasSubstr("is not a socket"));
  EXPECT_EQ(read_file(daemon.rule_file()), usual_rules());
}

TEST(Server, StopsEvenIfToldBeforeItRuns) {
  const ScratchDirectory scratch;
  Policy policy({.ports = {"wan", "lan"}});
  Server server(ControlSocket(scratch.path("control.sock")), policy,
                parse_config(usual_rules(), "rules.yaml"));
  server.stop();
  server.run();
  EXPECT_EQ(policy.rule_count(0), 2U);
}

TEST(Server, TellsClientsThatItStopsAndGivesASummary) {
  Daemon daemon;
  daemon.send_udp(53);
  client::Client client = daemon.connect();
  client.command("status");
  client.send_part(mixed_batch());
  daemon.stop();
  EXPECT_THAT(failure_of([&] { std::ignore = client.commit({}); }), HasSubstr("shutting down"));
  EXPECT_THAT(daemon.server().summary(), testing::ContainsRegex("1 +42 +dns"));
}

}  // namespace
}  // namespace weir::test
