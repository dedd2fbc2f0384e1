#include "weir/pmd_afxdp/eal_arguments.h"

#include <gmock/gmock.h>

namespace weir {
namespace {

class EalArguments : public testing::Test {
 protected:
  std::vector<std::string> complete(std::vector<std::string> given) {
    return complete_eal_arguments(std::move(given), needs, [this](const std::string&) { ++warnings; });
  }

  EalNeeds needs{.megabytes = 300, .free_huge_megabytes = 1024};
  unsigned warnings = 0;
};

TEST_F(EalArguments, KeepDpdkOffThePciBusButForThePortsOwnCards) {
  EXPECT_THAT(complete({"-l", "0,1"}), testing::ElementsAre("-l", "0,1", "--no-pci", "--log-level=warning",
                                                            "--log-level=lib.telemetry:error"));
  needs.devices = {"net_pcap0", "net_null1", "deadbeef", "00:00"};
  EXPECT_THAT(complete({"--log-level=1"}), testing::ElementsAre("--log-level=1", "--no-pci"));
  needs.devices = {"0000:3b:00.1", "net_pcap0", "af:00.0"};
  EXPECT_THAT(complete({"--log-level=1"}),
              testing::ElementsAre("--log-level=1", "-a", "0000:3b:00.1", "-a", "af:00.0"));
  for (const char* choice : {"-a01:00.0", "--block=01:00.0", "--no-pci"})
    EXPECT_THAT(complete({"--log-level=1", choice}), testing::ElementsAre("--log-level=1", choice));
  EXPECT_EQ(warnings, 0);
}

TEST_F(EalArguments, FallBackToOrdinaryPagesWithAWarning) {
  needs.free_huge_megabytes = 0;
  EXPECT_THAT(complete({}), testing::IsSupersetOf({"--no-huge", "-m300"}));
  EXPECT_EQ(warnings, 1);
  needs.transparent_huge_pages = true;
  EXPECT_THAT(complete({}), testing::Contains("--no-huge"));
  EXPECT_EQ(warnings, 1);
}

TEST_F(EalArguments, SizeOrdinaryMemoryFromTheQueues) {
  EXPECT_THAT(complete({"--no-huge"}), testing::Contains("-m300"));
}

TEST_F(EalArguments, LeaveTheUsersChoicesAlone) {
  needs.free_huge_megabytes = 0;
  for (const std::vector<std::string>& given :
       {std::vector<std::string>{"--no-huge", "-m", "99", "--no-pci", "--log-level", "debug"},
        {"--huge-dir=/mnt/huge", "-a", "01:00.0", "--log-level=pmd:debug"}}) {
    EXPECT_EQ(complete(given), given);
  }
  EXPECT_EQ(warnings, 0);
}

}  // namespace
}  // namespace weir
