#include <gmock/gmock.h>

#include "tests/support/paths.h"
#include "tests/support/process.h"

namespace weir::test {
namespace {

TEST(Package, HoldsEverythingAndNeedsTheDrivers) {
  if (!is_installed("dpkg-shlibdeps")) GTEST_SKIP() << "needs dpkg-dev";
  const Outcome made =
      run({"env", "WEIR_BUILD=" + build_path("").string(), source_path("scripts/package.sh")});
  ASSERT_EQ(made.status, 0) << made.err;
  const std::string package = made.out.substr(0, made.out.find('\n'));

  const std::string files = run({"dpkg-deb", "--contents", package}).out;
  for (const std::string file :
       {"bin/weir", "bin/weirctl", "libexec/weir/weirctl-engine", "include/weir/client/client.h",
        "include/weir/sdk/bpf.h", "lib/systemd/system/weir.service",
        "lib/systemd/system/weir-flowspec.service", "lib/udev/rules.d/90-weir.rules",
        "share/bash-completion/completions/weirctl", "share/man/man8/weir.8.gz",
        "share/weir/weir.schema.json", "share/doc/weir/config/host.yaml", "share/weir/crowdsec-bouncer.sh",
        "share/doc/weir/examples/bpf/syn_check.c"}) {
    EXPECT_THAT(files, testing::HasSubstr(" ./usr/" + file + "\n"));
  }
  EXPECT_THAT(files, testing::HasSubstr("/cmake/weir/weir-config.cmake\n"));
  EXPECT_THAT(files, testing::HasSubstr(" ./etc/fail2ban/action.d/weir.conf\n"));
  EXPECT_EQ(run({"dpkg-deb", "--info", package, "conffiles"}).out, "/etc/fail2ban/action.d/weir.conf\n");

  // Each must exist under that name, and the build has them all.
  const Outcome needed =
      run({"sh", "-c", R"(dpkg-query -W $(dpkg-deb -f "$0" Depends | sed 's/([^)]*)//g; s/,//g'))", package});
  EXPECT_EQ(needed.status, 0) << needed.err;
  EXPECT_THAT(needed.out, testing::AllOf(testing::HasSubstr("librte-net-af-xdp"),
                                         testing::HasSubstr("librte-mempool-stack")));
}

TEST(Package, SystemdAcceptsTheUnitUnderAnyPrefix) {
  if (!is_installed("systemd-analyze")) GTEST_SKIP() << "needs systemd";
  const ScratchDirectory prefix;
  ASSERT_EQ(run({"cmake", "--install", build_path(""), "--prefix", prefix.path("")}).status, 0);
  const std::string unit = prefix.path("lib/systemd/system/weir.service");
  EXPECT_THAT(read_file(unit), testing::HasSubstr("\nExecStart=" + prefix.path("bin/weir ")));
  EXPECT_THAT(read_file(unit), testing::HasSubstr("\nStartLimitIntervalSec=0\n")) << "or five crashes end it";
  const Outcome verified = run({"systemd-analyze", "verify", "--man=no", unit,
                                prefix.path("lib/systemd/system/weir-flowspec.service")});
  EXPECT_EQ(verified.status, 0);
  EXPECT_THAT(verified.err, testing::Not(testing::HasSubstr("weir")));
}

}  // namespace
}  // namespace weir::test
