#include "weir/replay/packet_trace.h"

#include <fmt/core.h>

#include <algorithm>

#include "weir/packet/field_value.h"
#include "weir/replay/in_port.h"
#include "weir/replay/offline_host.h"

namespace weir {
namespace {

class StepRecorder final : public Observer, public CopySink {
 public:
  // With room for the longest path, no step allocates.
  explicit StepRecorder(size_t stages) { looks.reserve(stages * (kMaxJumps + 2)); }

  void malformed(unsigned /*packet*/, Malformed why) noexcept override { cause = why; }
  void looked(unsigned /*packet*/, size_t stage, RuleId rule) noexcept override {
    looks.push_back({stage, rule});
  }
  void decided(unsigned /*packet*/, size_t /*stage*/, Verdict verdict) noexcept override {
    looks.back().decided = verdict;
  }
  void refused(unsigned /*packet*/, size_t /*stage*/, DropCause why) noexcept override { dropped = why; }
  void unmatched(unsigned /*packet*/) noexcept override { by_default = true; }
  void hopped(unsigned /*packet*/, HopEvent event, uint32_t size) noexcept override {
    hops[static_cast<unsigned>(event)] = size;
  }
  void send_copies(const Burst& /*burst*/, PacketMask /*packets*/, PortIndex port) noexcept override {
    copied_to.set(port);
  }

  struct Look {
    size_t stage;
    RuleId rule;
    std::optional<Verdict> decided;
  };
  std::vector<Look> looks;
  Malformed cause = Malformed::No;
  DropCause dropped = DropCause::None;
  bool by_default = false;
  std::bitset<kMaxPorts> copied_to;
  std::optional<uint32_t> hops[kHopEvents];
};

void note_hops(const StepRecorder& recorder, PacketTrace& trace) {
  // In the order of HopEvent.
  constexpr std::string_view kTexts[kHopEvents] = {"answer: ICMP too big, with the MTU {}\n",
                                                   "answer: ICMP time exceeded\n",
                                                   "answer: ICMP unreachable\n",
                                                   "",
                                                   "cut into fragments of at most {} bytes\n",
                                                   "segment size lowered to {}\n"};
  for (unsigned event = 0; event < kHopEvents; ++event) {
    const std::optional<uint32_t> size = recorder.hops[event];
    if (!size) continue;
    trace.after_stages += fmt::format(fmt::runtime(kTexts[event]), *size);
    if (event < kIcmpEvents) trace.notes.add("answer", kHopEventNames[event]);
    if (*size != 0) trace.notes.add(event < kIcmpEvents ? "mtu" : kHopEventNames[event], *size);
  }
}

std::vector<Term> fields_of_first(Burst& burst) {
  Malformed cause = Malformed::No;
  if (parse_burst(burst, 1, kAllWords, &cause) != 0) return {};
  std::vector<Term> fields;
  for (const Field field : kFieldsWith<trait::kInFrame>) {
    const auto term = field_value(burst, 0, field);
    if (term && term->field != Field::InPort) fields.push_back(*term);
  }
  return fields;
}

// The worker tells only of the stages that looked. Those that it walked past were skipped.
std::vector<Step> steps_of(const Policy& policy, const StepRecorder& recorder) {
  std::vector<Step> steps;
  size_t next = 0;
  const auto skip_to = [&](size_t stage) {
    for (; next < stage; ++next) steps.push_back({.stage = next, .skipped = true});
  };
  for (const auto& [stage, id, decided] : recorder.looks) {
    skip_to(stage);
    Step& step = steps.emplace_back(
        Step{.stage = stage, .monitor = policy.layout().stages[stage].monitor, .decided = decided});
    next = stage + 1;
    if (id == kNoRule) continue;
    step.rule = policy.rule_by_id(stage, id)->spec;
    const Treatment& treatment = *step.rule->treatment;
    if (treatment.verdict == Treatment::Kind::Goto && !step.monitor)
      next = policy.find_stage(treatment.target).value_or(next);
  }
  if (recorder.by_default) skip_to(policy.layout().stages.size());
  return steps;
}

}  // namespace

PacketTrace follow(Policy& policy, const HostSpec& host, const Probe& probe) {
  PacketTrace trace{.in_port = find_in_port(probe.in_port, policy.ports()), .queue = probe.queue};
  Bytes buffer = Bytes(kOfflineHeadroom, '\0') + probe.frame;
  const auto burst = std::make_unique<Burst>();
  burst->size = 1;
  burst->in_port = trace.in_port;
  burst->queue = trace.queue;
  burst->buffer[0] = buffer.data();
  burst->find_headroom = headroom_from_buffer;
  burst->set_frame(0, reinterpret_cast<uint8_t*>(buffer.data()) + kOfflineHeadroom, probe.frame.size(),
                   std::max<uint32_t>(probe.frame.size(), probe.wire_length));
  trace.fields = fields_of_first(*burst);

  if (OfflineHost filter(host, policy.ports()); filter.select(*burst) != 0) {
    trace.host_entry = filter.entry(0);
    return trace;
  }
  StepRecorder recorder(policy.layout().stages.size());
  burst->copies = &recorder;
  Worker::uncounted(policy, recorder).process(*burst);
  trace.malformed = recorder.cause;
  trace.steps = steps_of(policy, recorder);
  trace.copied_to = recorder.copied_to;
  trace.by_default = recorder.by_default;
  trace.dropped = recorder.dropped;
  for (const auto& part : policy.parts())
    part->explain({trace.before_stages, trace.after_stages, trace.notes});
  note_hops(recorder, trace);
  trace.verdict = burst->verdict[0];
  trace.out_port = burst->out_port[0];
  return trace;
}

}  // namespace weir
