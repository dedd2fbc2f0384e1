#include "weir/modules/sampling/listener.h"

#include <fmt/core.h>

#include <algorithm>

#include "weir/base/text.h"
#include "weir/modules/sampling/pcapng_queue.h"
#include "weir/modules/sampling/sample.h"
#include "weir/modules/sampling/talkers.h"

namespace weir::control {
namespace {

uint32_t verdict_bits(std::string_view word) {
  constexpr std::string_view kWords[] = {"drop", "pass", "tx", "forward", "aborted", "sent"};
  const auto bit = [](Verdict verdict) { return 1U << static_cast<unsigned>(verdict); };
  if (equals_ignoring_case(word, "sent")) return bit(Verdict::Tx) | bit(Verdict::Forward);
  for (unsigned verdict = 0; verdict < kVerdictCount; ++verdict) {
    if (equals_ignoring_case(word, kVerdictNames[verdict])) return 1U << verdict;
  }
  throw InputError("unknown verdict " + quote_for_message(word) + suggest(word, kWords));
}

uint32_t parse_verdict_list(std::string_view list) {
  uint32_t bits = 0;
  for (size_t start = 0; start <= list.size();) {
    const size_t end = std::min(list.find(',', start), list.size());
    bits |= verdict_bits(list.substr(start, end - start));
    start = end + 1;
  }
  return bits;
}

// A misspelt name would otherwise look like a quiet network.
void require_selected_rule(const TapSpec& spec, const Policy& policy) {
  std::vector<std::string_view> stages;
  bool found = spec.rule.empty();
  for (const StageSpec& stage : policy.layout().stages) {
    if (spec.stage.empty() || spec.stage == stage.name)
      found = found || policy.find_rule(stages.size(), spec.rule).has_value();
    stages.push_back(stage.name);
  }
  if (!spec.stage.empty() && !policy.find_stage(spec.stage))
    throw InputError("there is no stage " + quote_for_message(spec.stage) + suggest(spec.stage, stages));
  if (found) return;
  throw InputError(fmt::format("there is no rule {}{}; `weirctl rules` lists them",
                               quote_for_message(spec.rule),
                               spec.stage.empty() ? "" : " in stage " + quote_for_message(spec.stage)));
}

TapSpec read_selection(const Command& command, const Policy& policy) {
  TapSpec spec{.stage = std::string(command.text("stage")),
               .rule = std::string(command.text("rule")),
               .filter = std::string(command.text("filter"))};
  if (!command.text("verdict").empty()) spec.verdicts = parse_verdict_list(command.text("verdict"));
  require_selected_rule(spec, policy);
  return spec;
}

}  // namespace

struct Listener::Capture {
  std::shared_ptr<PcapngQueue> queue;
  std::unique_ptr<TapHandle> tap;  // null once it is stopped
};

struct Listener::Survey {
  std::shared_ptr<Talkers> talkers;
  std::unique_ptr<TapHandle> tap;
};

Listener::Listener() noexcept = default;
Listener::Listener(Listener&&) noexcept = default;
Listener& Listener::operator=(Listener&&) noexcept = default;
Listener::~Listener() = default;

bool Listener::answer(const Command& command, Policy& policy, Reply& reply) {
  const std::string_view name = command.name();
  if (name == "capture_start") {
    start_capture(command, policy, reply);
  } else if (name == "capture_read") {
    read_capture(command, policy, reply);
  } else if (name == "capture_stop") {
    stop_capture(command, policy, reply);
  } else if (name == "talkers_start") {
    start_talkers(command, policy);
  } else if (name == "talkers_read") {
    read_talkers(command, policy, reply);
  } else {
    return false;
  }
  return true;
}

void Listener::start_capture(const Command& command, Policy& policy, Reply& reply) {
  command.takes({"stage", "rule", "verdict", "filter", "one_in", "sampled", "snap_length"});
  TapSpec spec = read_selection(command, policy);
  const auto one_in = static_cast<uint32_t>(command.number("one_in", kMaxSampleRate));
  const auto snap_length = static_cast<uint32_t>(command.number("snap_length", kMaxSnapLength));
  spec.sampled = command.flag("sampled");
  spec.one_in = std::max(one_in, 1U);
  if (snap_length != 0) spec.snap_length = snap_length;
  if (spec.sampled && one_in != 0)
    throw InputError("sample actions have their own rates; ask for their packets or for one in N, not both");
  if (spec.sampled && !policy.has_sample_actions()) reply.note("no rule has a sample action yet");

  const bool chosen = spec.sampled || one_in != 0 || spec.names_rules() || !spec.filter.empty() ||
                      !command.text("verdict").empty();
  if (!chosen && policy.has_sample_actions()) {
    spec.sampled = true;
    reply.note("capturing what the sample actions pick; --one-in 1 gives every packet");
  }
  auto capture = std::make_unique<Capture>(Capture{std::make_shared<PcapngQueue>(policy.ports())});
  capture->tap = policy.open_tap(spec, capture->queue);
  reply.output(capture->queue->header());
  capture_ = std::move(capture);
}

void Listener::read_capture(const Command& command, Policy& policy, Reply& reply) {
  command.takes({});
  if (!capture_) throw InputError("this connection has no capture; send capture_start first");
  Bytes blocks;
  const auto fetch = [&](TapLosses /*lost*/) { blocks.swap(capture_->queue->blocks()); };
  policy.drain_taps();
  capture_->tap ? capture_->tap->with_sink(fetch) : fetch({});
  reply.output(blocks);
}

void Listener::stop_capture(const Command& command, Policy& policy, Reply& reply) {
  command.takes({});
  if (!capture_ || !capture_->tap) throw InputError("no capture is running on this connection");
  policy.drain_taps();
  const uint64_t lost = capture_->tap->with_sink([](TapLosses losses) { return losses.samples; });
  capture_->tap.reset();
  reply.output(fmt::format("{{\"samples\":{},\"lost\":{}}}\n", capture_->queue->samples(), lost));
}

void Listener::start_talkers(const Command& command, Policy& policy) {
  command.takes({"stage", "rule", "verdict", "filter", "by"});
  TapSpec spec = read_selection(command, policy);
  spec.budget = Talkers::kSamplesPerSecond;
  spec.snap_length = Talkers::kSnapLength;
  const std::string_view by = command.text("by");
  if (!by.empty() && by != "packets" && by != "bytes")
    throw InputError(fmt::format("cannot rank by {}; expected packets or bytes", quote_for_message(by)));
  auto survey = std::make_unique<Survey>(
      Survey{std::make_shared<Talkers>(by == "bytes" ? &Traffic::bytes : &Traffic::packets)});
  survey->tap = policy.open_tap(spec, survey->talkers);
  survey_ = std::move(survey);
}

void Listener::read_talkers(const Command& command, Policy& policy, Reply& reply) {
  constexpr size_t kUsualRows = 5;
  command.takes({"format", "rows"});
  if (!survey_) throw InputError("this connection is not counting talkers; send talkers_start first");
  const size_t asked = command.number("rows", HeavyHitters::kCapacity / 2);
  const size_t rows = asked != 0 ? asked : kUsualRows;
  const bool json = command.wants_json();
  policy.drain_taps();
  reply.output(survey_->tap->with_sink([&](TapLosses lost) {
    return json ? survey_->talkers->json(rows, lost) : survey_->talkers->text(rows, lost);
  }));
}

}  // namespace weir::control
