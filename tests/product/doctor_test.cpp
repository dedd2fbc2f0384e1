// `weir doctor` on rule files that read well, but that no policy takes.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "tests/support/paths.h"
#include "tests/support/process.h"

namespace weir::test {
namespace {

// A device needs no privileges and no interface, so only the file is judged.
std::string stage_with_sets(unsigned count) {
  std::string sets = "sets:\n";
  std::string stages = "stages:\n- name: edge\n  rules:\n";
  for (unsigned number = 0; number < count; ++number) {
    sets += fmt::format("  s{}: {{}}\n", number);
    stages += fmt::format("  - {{match: {{src_ip: {{set: s{}}}}}, verdict: drop}}\n", number);
  }
  return "ports: [{name: lab, device: net_null0}]\n" + sets + stages;
}

TEST(DoctorCommand, RefusesAFileThatCannotBeCommitted) {
  const ScratchDirectory scratch;
  const auto weir = [&](const char* command, unsigned sets) {
    return run({build_path("bin/weir"), command, scratch.write("rules.yaml", stage_with_sets(sets))});
  };
  const Outcome fit = weir("doctor", 24);
  EXPECT_NE(fit.status, 2) << fit.err;
  EXPECT_THAT(fit.out, testing::HasSubstr("ready; failures: "));

  const Outcome unfit = weir("doctor", 25);
  EXPECT_EQ(unfit.status, 2);
  EXPECT_EQ(unfit.out, "");
  EXPECT_THAT(unfit.err, testing::HasSubstr("at most 24 sets"));
  EXPECT_EQ(unfit.err, weir("check", 25).err);
}

}  // namespace
}  // namespace weir::test
