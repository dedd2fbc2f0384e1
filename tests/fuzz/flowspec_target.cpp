// The input is what a BGP peer sends: once as the whole stream, and once as the body of an UPDATE. The daemon
// must take every rule that its routes become.
#include "tests/fuzz/target.h"
#include "tests/modules/flowspec/messages.h"
#include "weir/control/batch_decoder.h"
#include "weir/modules/flowspec/receiver/route_table.h"
#include "weir/packet/satisfiable.h"
#include "weir/pipeline/outcome.h"

namespace weir::fuzz {
namespace {

void check_rules_of(const flowspec::RouteTable& table, const flowspec::RouteTable::Entry& entry) {
  flowspec::flow_text(entry.route.nlri);
  Bytes record;
  flowspec::append_record(record, entry);
  if (flowspec::read_records(record).at(0).route.actions != entry.route.actions)
    throw Error("a record reads back otherwise");
  if (!entry.is_in_force()) return;
  const flowspec::RuleTreatment treatment(entry.route.actions, table.settings().translation, entry.name,
                                          entry.matches.size(), entry.place);
  static const std::vector<std::string> kPorts = {"lan"};
  const Outcome outcome(control::make_sent_treatment(static_cast<uint8_t>(treatment.verdict),
                                                     treatment.target, treatment.actions),
                        {.ports = kPorts}, 0);
  for (const Bytes& match : entry.matches)
    require_satisfiable(outcome.go_on != 0 ? flowspec::match_before_place(match, entry.place) : match);
}

void hear_peer(ByteView stream) {
  flowspec::RouteTable table(
      {.translation = {.any_destination = true, .redirects = flowspec::parse_redirects("0:0=forward:lan")},
       .most_routes = 8},
      [](const std::string& /*line*/) {});
  const auto take = [&](const flowspec::Update& update, ByteView /*message*/) {
    for (const flowspec::Nlri& nlri : update.withdrawn) table.withdraw(nlri);
    for (const flowspec::Nlri& nlri : update.announced) table.announce({nlri, update.actions});
    for (const flowspec::RouteTable::Entry* entry : table.changes().routes) check_rules_of(table, *entry);
    table.forget_changes();
  };
  bool is_taking = false;
  flowspec::Session session({},
                            {.established = [] {},
                             .update =
                                 [&](const flowspec::Update& update, ByteView message) {
                                   is_taking = true;
                                   take(update, message);
                                   is_taking = false;
                                 },
                             .refresh = [](flowspec::Family /*family*/) {}},
                            {});
  try {
    session.receive(stream, {});
  } catch (const Error&) {
    if (is_taking) throw;
  }
}

std::vector<Bytes> flowspec_seeds() {
  using namespace test;
  const Bytes four =
      announcement(from_hex("0118c000020218cb0071038106040389458b911f90090102c2100a9201900b810a0c8005"),
                   {0x8006000047000000, 0x800c000042000000, 0x8007000000000003, 0x800900000000000a});
  const Bytes six = announcement(from_hex("01200020010db80268412468acf1340781800881000da100012345"),
                                 {0x8008000000000000}, true);
  return {bgp_greeting() + four + six + announcement(to_host(1)) + withdrawal(to_host(1)) + end_of_rib(),
          four.substr(flowspec::kHeaderBytes), six.substr(flowspec::kHeaderBytes)};
}

}  // namespace

Target flowspec_target(const std::filesystem::path& /*scratch*/) {
  return {[](ByteView input) {
            hear_peer(input);
            hear_peer(test::bgp_greeting() + test::bgp_message(2, Bytes(input)));
          },
          flowspec_seeds()};
}

}  // namespace weir::fuzz
