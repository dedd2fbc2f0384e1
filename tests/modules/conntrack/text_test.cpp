// What is written in rule files.
#include "tests/modules/conntrack/gateway.h"
#include "tests/support/input_error.h"
#include "weir/config/config_printer.h"

namespace weir::test {
namespace {

std::string matching(const std::string& state) {
  return tracking("{match: {ct_state: " + state + "}, verdict: tx}");
}
std::string doing(const std::string& action) { return tracking("{actions: [" + action + "], verdict: tx}"); }

TEST(ConntrackText, PrintsWhatLoadsAgain) {
  const std::pair<std::string, const char*> cases[] = {
      {matching("[Established, related, -trk]"), "ct_state: [established, related, untracked]"},
      {matching("-rpl+est+trk"), "ct_state: +trk+est-rpl"},
      {matching("-new-inv"), "ct_state: -new-inv"},
      {matching("0x03/0x03"), "ct_state: 0x3/0x3"},
      {doing("{snat: {ip: 192.0.2.1}}, ct_commit"), "{snat: 192.0.2.1}, ct_commit"},
      {doing("{snat: {ip: masquerade}}"), "{snat: masquerade}"},
      {doing("{snat: {port: 7-9, ip: masquerade}}"), "{snat: {ip: masquerade, port: 7-9}}"},
      {doing("{dnat: {ip: 10.0.0.2, at: wan}}"), "{dnat: {at: wan, ip: 10.0.0.2}}"},
      // These are the defaults only of connections that are not translated.
      {tracking("", "{timeouts: {udp: 3m, udp_query: 5s}}"), "{timeouts: {udp: 180s, udp_query: 5s}}"},
      {doing("{dnat: {port: http}}"), "{dnat: {port: 80}}"},
      {doing("{snat: {port: 1-9, ip: '::1-::9'}}"), R"({snat: {ip: "::1-::9", port: 1-9}})"},
      {tracking("", "{size: 2k, budget: 7, commit: explicit, tcp_pickup: no, timeouts: {udp: 1h1m1s}}"),
       "conntrack: {size: 2000, budget: 7, timeouts: {udp: 3661s}, commit: explicit, tcp_pickup: false}"}};
  for (const auto& [text, expected] : cases) {
    const std::string printed = print_config(two_ports(text));
    EXPECT_THAT(printed, HasSubstr(expected));
    EXPECT_EQ(print_config(parse_config(printed, "f")), printed);
  }
}

TEST(ConntrackText, RefusesMistakes) {
  const std::pair<std::string, const char*> cases[] = {
      {matching("establised"), "f:6:40: ct_state: unknown name 'establised'; did you mean 'established'?"},
      {matching("+trk+old"), "unknown flag 'old'"},
      {matching("+new+est"), "no packet can match"},
      {doing("snat"), "snat needs an address"},
      {doing("{dnat: '10.0.0.2:80'}"), "takes the port apart"},
      {doing("{dnat: masquerade}"), "only snat can masquerade"},
      {doing("{dnat: {at: wan}}"), "beside `ip` or `port`"},
      {doing("{dnat: {at: wam, port: 1}}"), "unknown port 'wam'; did you mean 'wan'?"},
      {doing("{snat: {at: wan, port: 1}}"), "unknown key 'at'"},
      {doing("{snat: 10.0.0.0/24}"), "not a prefix"},
      {doing("{snat: 10.0.0.0-10.1.0.0}"), "at most 65536 addresses"},
      {doing("{snat: {ip: 10.0.0.1, port: 0-9}}"), "a port from 1 to 65535"},
      {tracking("", "{size: 0}"), "f:2:19: size is '0'"},
      {tracking("", "{size: 8, budget: 9}"), "from 1 to 8"},
      {tracking("", "{timeouts: {tcp: 5}}"), "unknown key 'tcp'"},
      {tracking("", "{timeouts: {udp: 31d}}"), "from 1s to 30d"},
      {tracking("", "{commit: explict}"), "did you mean 'explicit'"}};
  for (const auto& each : cases)
    EXPECT_THAT(input_error([&] { two_ports(each.first); }), HasSubstr(each.second));
}

}  // namespace
}  // namespace weir::test
