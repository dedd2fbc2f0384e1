// The input is a journal of `--state`, whose checksums are ignored. What it restores must be saved again
// whole.
#include "tests/fuzz/target.h"
#include "weir/client/match.h"
#include "weir/control/reloader.h"
#include "weir/control/restorer.h"
#include "weir/control/state_image.h"
#include "weir/modules/sets/lists/list_reader.h"
#include "weir/modules/sets/saved_sets.h"

namespace weir::fuzz {
namespace {

constexpr state::WallTime kJournalTime{1'000'000};

constexpr std::string_view kRulesUnderState = R"(ports: [{name: wan, iface: a}, {name: lan, iface: b}]
sets: {bad: {}}
stages: [{name: edge, rules: [{name: dns, match: {src_ip: {set: bad}}, verdict: drop}]}, {name: raw, type: u32}]
)";

Bytes sealed(state::EntryWriter& entry) {
  Bytes bytes = entry.take();
  state::seal(bytes);
  return bytes;
}

std::vector<Bytes> state_seeds() {
  using namespace std::chrono_literals;
  client::Match match;
  match.prefix(Field::SrcIp, "192.0.2.0/24").range(Field::DstPort, 9, 99);
  state::EntryWriter rules(kJournalTime);
  rules.stage("edge");
  rules.rule({.name = "a", .body = match.bytes(), .extra = ByteView("\0\0", 2), .place = 5, .time_left = 1h});
  rules.gone("dns");
  rules.deletion("b");
  rules.stage("raw");
  rules.rule(
      {.name = "c", .is_text = true, .body = "{match: {at: 12, value: 7}, verdict: tx}", .extra = "/"});

  const AddressList list = read_list("10.0.0.0/8\n2001:db8::/32\n", "list", "bad", {});
  state::EntryWriter sets(kJournalTime);
  state::write_set_name(sets, "bad");
  state::write_list(sets, list, {});
  for (const ListLine& line :
       {list.find({0, UINT32_MAX, false}, 1).at(0), list.find({0, ~FieldValue{}, true}, 1).at(0)})
    state::write_edit(
        sets,
        {.prefix = line.range, .in = line.range.ipv6, .timed = true, .rank = line.line, .time_left = 1h});

  state::EntryWriter aside(kJournalTime);
  aside.aside();
  state::write_set_name(aside, "gone");
  state::write_list(aside, list, {});
  const Bytes head = state::file_header();
  return {head + sealed(rules), head + sealed(sets), head + sealed(aside)};
}

struct JournalInMemory final : control::StateSink {
  void add(Bytes entry) override {
    state::seal(entry);
    bytes += entry;
  }
  void add_later(std::function<Bytes()> make) override { add(make()); }

  Bytes bytes = state::file_header();
};

void restore_and_save(ByteView journal, const ControlSocket& socket, const std::filesystem::path& scratch) {
  const state::SavedState saved = state::read_state(journal, kJournalTime + std::chrono::seconds(1), false);
  if (saved.sound_bytes <= state::file_header().size()) return;

  Config config = parse_config(kRulesUnderState, scratch / "rules.yaml");
  const control::FileRules file(config.layout, config);
  const ServerHooks hooks{.log = [](std::string_view) {}};
  Policy policy({.ports = config.port_names()});
  control::Expiry expiry(policy);
  control::EventLog log(hooks.log);
  control::DaemonContext context{policy, log};
  const control::DaemonParts parts = control::make_daemon_parts(context);
  const control::Reloader reloader(policy, config, socket, hooks, expiry, parts);
  control::Restorer restorer(policy, parts, expiry);
  restorer.restore(saved.in_force, saved.aside, true);
  restorer.summary();

  JournalInMemory again;
  std::vector<control::ImageWalk> walks;
  for (const auto& part : parts) {
    if (control::ImageWalk walk = part->save_all(again)) walks.push_back(std::move(walk));
  }
  control::StateImage image(policy, file, std::move(walks));
  for (bool more = true; more;) {
    control::LiveEntry entry;
    more = image.add_slice(entry);
    again.add(entry.take());
  }
  for (Bytes& entry : restorer.take_aside().entries) again.add(std::move(entry));
  if (state::read_state(again.bytes, state::wall_time()).flaw != state::SavedState::Flaw::None)
    throw Error("weir refuses its own journal");
}

}  // namespace

Target state_target(const std::filesystem::path& scratch) {
  const auto socket = std::make_shared<ControlSocket>(scratch / "socket");
  return {[=](ByteView input) { restore_and_save(input, *socket, scratch); }, state_seeds()};
}

}  // namespace weir::fuzz
