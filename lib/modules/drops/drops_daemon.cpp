#include "weir/modules/drops/drops_daemon.h"

#include <fmt/core.h>

#include "weir/base/duration.h"
#include "weir/base/text.h"
#include "weir/modules/drops/address_bytes.h"
#include "weir/modules/drops/findings_text.h"
#include "weir/packet/term_text.h"

namespace weir::drops {
namespace {

constexpr size_t kMostListedRecords = 100'000;

struct OpenSearch {
  std::shared_ptr<Search> search;
  bool as_json = false;
};

std::optional<AddressRange> read_range(const control::Command& command, std::string_view key) {
  const std::string_view text = command.text(key);
  if (text.empty()) return std::nullopt;
  const auto refusal = [&] {
    return InputError(
        fmt::format("--{} is {}; expected an address, a prefix or a range, such as 192.0.2.0/24", key,
                    quote_for_message(text)));
  };
  Term term;
  try {
    term = parse_term(Field::SrcIp, Node(text, {}));
  } catch (const InputError&) {
    throw refusal();
  }
  const bool masked = term.form == Term::Form::Masked;
  if (term.form == Term::Form::Name || (masked && !prefix_length(term.second, term.bits()))) throw refusal();
  return AddressRange{to_bytes(masked ? term.first & term.second : term.first, term.ipv6),
                      to_bytes(term.highest(), term.ipv6)};
}

Query read_query(const control::Command& command) {
  Query query{.source = read_range(command, "src"),
              .destination = read_range(command, "dst"),
              .stage = std::string(command.text("stage")),
              .rule = std::string(command.text("rule"))};
  try {
    if (!command.text("since").empty()) query.since = time_now() - parse_duration(command.text("since"));
  } catch (const InputError& error) {
    throw InputError(fmt::format("--since: {}", error.what()));
  }
  if (const size_t rows = command.number("rows", kMostListedRecords); rows != 0) query.rows = rows;
  return query;
}

}  // namespace

std::vector<control::CommandSpec> DropsDaemon::commands() {
  return {{.name = "drops_start",
           .arguments = {"format", "src", "dst", "stage", "rule", "since", "rows"},
           .run = [this](const control::Call& call) { start_search(call); }},
          {.name = "drops_read", .run = [this](const control::Call& call) { read_search(call); }}};
}

void DropsDaemon::start_search(const control::Call& call) {
  const bool as_json = call.command.wants_json();
  call.caller.attachments.edit<OpenSearch>() = {history_.search(read_query(call.command)), as_json};
}

void DropsDaemon::read_search(const control::Call& call) const {
  OpenSearch& open = call.caller.attachments.edit<OpenSearch>();
  if (!open.search) throw InputError("this connection has no search; send drops_start first");
  if (open.search->result.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
  const Findings found = std::exchange(open.search, nullptr)->result.get();
  call.reply.output(open.as_json ? findings_json(found) : findings_text(found));
  if (found.matched > found.latest.size()) {
    call.reply.note(fmt::format("the latest {} of {} records are listed; use a filter, or --rows",
                                found.latest.size(), found.matched));
  }
  if (found.lost_packets != 0)
    call.reply.note(fmt::format("{} dropped packets could not be recorded", found.lost_packets));
  if (const std::string now = fault(); !now.empty())
    call.reply.note("the history of drops is failing: " + now);
  if (!history_.is_on()) call.reply.note("the rule file has `drops: false`, so no more are recorded");
}

// The history's own timer wakes the daemon.
std::optional<Deadline> DropsDaemon::keep_house(Deadline now) {
  if (now < next_look_) return std::nullopt;
  next_look_ = now + std::chrono::seconds(1);
  std::string found = fault();
  if (found == logged_fault_) return std::nullopt;
  if (!found.empty()) {
    log_.notice("the history of drops is failing: " + found);
  } else if (history_.is_on()) {
    log_.notice("the history of drops is written again");
  }
  logged_fault_ = std::move(found);
  return std::nullopt;
}

void DropsDaemon::add_status(Report& status) {
  if (!history_.is_on()) return;
  Report& out = status.object("drop_history");
  out.add("file", history_.archiver()->file().native());
  out.add("fault", null_if_empty(fault()));
}

std::string DropsDaemon::status_text() {
  const std::string found = fault();
  if (found.empty()) return "";
  return fmt::format("NO HISTORY:  {}; {} dropped packets are not in it\n", found,
                     history_.archiver()->status().lost_packets);
}

std::vector<std::string> DropsDaemon::alarms() {
  const std::string found = fault();
  if (found.empty()) return {};
  return {"the history of drops is failing: " + found};
}

}  // namespace weir::drops
