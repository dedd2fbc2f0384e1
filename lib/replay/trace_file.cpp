#include "weir/replay/trace_file.h"

#include "weir/config/rule_text.h"
#include "weir/packet/unknown_port.h"

namespace weir {
namespace {

void write_cause(JsonWriter& json, DropCause cause) {
  if (cause != DropCause::None) json.field("cause", kDropCauseNames[static_cast<unsigned>(cause)]);
}

}  // namespace

void TraceFile::write(const ReplayedPacket& packet) {
  const uint64_t place = packet.number - next_;
  if (place >= waiting_.size()) waiting_.resize(place + 1);
  waiting_[place] = json_line([&](JsonWriter& json) { write_fields(json, packet); });
  for (; !waiting_.empty() && !waiting_.front().empty(); ++next_) {
    file_.write(waiting_.front());
    waiting_.pop_front();
  }
}

void TraceFile::write_fields(JsonWriter& json, const ReplayedPacket& packet) const {
  const Decision& decision = packet.decision;
  const bool unknown = goes_by_unknown_route(decision.verdict, decision.out_port, policy_.ports().size());
  const bool leaves = !unknown && (decision.verdict == Verdict::Forward || decision.verdict == Verdict::Tx);
  json.field("packet", packet.number);
  json.field("verdict", unknown ? "route" : kVerdictNames[static_cast<unsigned>(decision.verdict)]);
  json.field_or_null("port", leaves, policy_.ports()[leaves ? decision.out_port : 0]);
  if (decision.rule != kNoRule) {
    json.field("stage", policy_.layout().stages[decision.stage].name);
    json.field("rule", policy_.rule_by_id(decision.stage, decision.rule)->spec.name);
  } else {
    json.field("stage", std::nullopt);
    json.field("rule", std::nullopt);
  }
  if (decision.host) json.field("host", true);
  if (decision.malformed != Malformed::No)
    json.field("malformed", kMalformedNames[static_cast<unsigned>(decision.malformed)]);
  write_cause(json, decision.cause);
  if (!packet.answers.empty()) json.field("answered", true);
  if (!packet.pieces.empty()) json.field("fragments", packet.pieces.size() + 1);
  if (!packet.copies.empty()) {
    json.array("copies", [&] {
      for (const SentCopy& copy : packet.copies) json.value(policy_.ports()[copy.port]);
    });
  }
  if (!packet.rehearsals.empty()) {
    json.array("monitor", [&] {
      for (const Rehearsal& each : packet.rehearsals) json.object([&] { write_rehearsal(json, each); });
    });
  }
}

void TraceFile::write_rehearsal(JsonWriter& json, const Rehearsal& rehearsal) const {
  const RuleSpec rule = policy_.rule_by_id(rehearsal.stage, rehearsal.rule)->spec;
  json.field("stage", policy_.layout().stages[rehearsal.stage].name);
  json.field("rule", rule.name);
  json.field("would", rehearsal.instead
                          ? std::string(kVerdictNames[static_cast<unsigned>(*rehearsal.instead)])
                          : print_verdict(*rule.treatment));
  write_cause(json, rehearsal.cause);
}

}  // namespace weir
