// An installed weir, started as its unit says, where neither the checkout nor the build folder exists.
#include <csignal>

#include "tests/live/rig/lab.h"
#include "tests/support/paths.h"

namespace weir::test {
namespace {

// Takes the command line and the capabilities from the unit, and moves its files under the prefix.
constexpr const char* kStartAsTheUnitDoes = R"sh(
prefix=$0
setting() { sed -n "s/^$1=//p" "$prefix/lib/systemd/system/weir.service"; }
cd /
mount -t tmpfs none "$1"
mount -t tmpfs none "$2"
WEIR_EAL="--lcores=0@($(awk '/^Cpus_allowed_list/ { print $2 }' /proc/self/status)) --no-huge"
WEIR_OPTIONS="--control $prefix/control"
export RUNTIME_DIRECTORY=$prefix WEIR_RUN_DIR=$prefix
capabilities=$(setting CapabilityBoundingSet | tr 'A-Z ' 'a-z,' | sed s/cap_/+/g)
eval "exec setpriv --no-new-privs --bounding-set=-all,$capabilities $(setting ExecStart | sed -E "s# (/etc|/var)/# $prefix\1/#g")"
)sh";

using Installed = Lab;

TEST_F(Installed, FiltersWithTheCheckoutGone) {
  const ScratchDirectory prefix;
  ASSERT_EQ(run({"cmake", "--install", build_path(""), "--prefix", prefix.path("")}).status, 0);
  const std::string grep = R"(! grep -rlF -e "$1" -e "$2" "$0"/lib/cmake "$0"/lib/systemd "$0"/share &&
                              ! readelf -d "$0"/bin/* | grep PATH)";
  const Outcome paths = run({"sh", "-c", grep, prefix.path(""), source_path(""), build_path("")});
  EXPECT_EQ(paths.status, 0) << paths.out;

  std::filesystem::create_directories(prefix.path("etc/weir"));
  std::filesystem::create_directories(prefix.path("var/lib"));
  const std::string settings_before = settings();
  const std::string rules =
      kBothPorts + "control: {group: nogroup}\nhost: [{arp_tip: 192.0.2.254}]\n" + kBridge;
  prefix.write("etc/weir/weir.yaml", rules);
  Process weir(middle->space, {"unshare", "--mount", "sh", "-ec", kStartAsTheUnitDoes, prefix.path(""),
                               build_path(""), source_path("")});
  const auto weirctl = [&](std::vector<std::string> words) {
    words.insert(words.begin(), {prefix.path("bin/weirctl"), "--control", prefix.path("control")});
    return run(words).status;
  };
  ASSERT_TRUE(eventually([&] { return !weir.running() || weirctl({"status"}) == 0; }));
  ASSERT_TRUE(weir.running()) << weir.err();

  expect_transfer(*left, *right, 8080, 100'000);
  EXPECT_EQ(weirctl({"add", "edge", "{match: {dst_ip: 192.0.2.254}, verdict: pass}"}), 0);
  EXPECT_TRUE(ping(*left, middle->address));
  prefix.write("etc/weir/weir.yaml",
               rules + "      - {priority: 1, match: {ip_proto: icmp}, verdict: drop}\n");
  EXPECT_EQ(weirctl({"apply", prefix.path("etc/weir/weir.yaml")}), 0);
  EXPECT_NE(Process(left->space, {"ping", "-c", "1", "-W", "0.2", right->address}).wait().status, 0);

  weir.signal(SIGINT);
  const Outcome outcome = weir.wait();
  expect_clean_exit(outcome);
  EXPECT_THAT(outcome.err, Not(HasSubstr("not permitted")));
  EXPECT_EQ(settings(), settings_before);
}

}  // namespace
}  // namespace weir::test
