// Every rule file in config/, as it is shipped. The hosts know none of the addresses that the files name, so
// the one packet that is sent draws no other.
#include <csignal>

#include "tests/live/rig/lab.h"
#include "tests/support/paths.h"

namespace weir::test {
namespace {

class Examples : public Lab {};

TEST_F(Examples, EachIsFoundReadyAndStartsAndJudgesAPacket) {
  // Then the balancer's health checks have no route.
  middle->space.run("ip address flush dev wan");
  for (const char* names : {"wan altname eth0 altname eth1", "lan altname eth2"})
    middle->space.run(std::string("ip link property add dev ") + names);
  const Wire wire(left->space, "eth0");
  unsigned examples = 0;
  for (const auto& file : std::filesystem::directory_iterator(source_path("config"))) {
    if (file.path().extension() != ".yaml") continue;
    SCOPED_TRACE(file.path());
    ++examples;
    const Outcome doctor = Process(middle->space, {build_path("bin/weir"), "doctor", file.path()}).wait();
    EXPECT_EQ(doctor.status, 0) << doctor.out << doctor.err;
    EXPECT_THAT(doctor.out, HasSubstr("weir starts on an interface of its own"));
    start(read_file(file.path()));
    EXPECT_EQ(daemon->status().string("/ports/0/mode"), "native");
    wire.send(datagram(*right, 1234));
    EXPECT_EQ(stats_after(1).number("/losses/total"), 0);
    expect_clean_exit(daemon->stop(SIGINT));
    EXPECT_EQ(Process(middle->space, {build_path("bin/weir"), "cleanup"}).wait().status, 0);
  }
  EXPECT_GE(examples, 8);
}

}  // namespace
}  // namespace weir::test
