#include "weir/modules/sampling/tap_commands.h"
#include "weir/modules/sampling/tap_filter.h"

#include <fmt/core.h>

#include <algorithm>

#include "weir/base/json.h"
#include "weir/base/text.h"
#include "weir/modules/sampling/pcapng_queue.h"
#include "weir/modules/sampling/sample.h"
#include "weir/modules/sampling/sampler.h"
#include "weir/modules/sampling/stream_talkers.h"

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
  TapSpec spec{.stage = std::string(command.text("stage")), .rule = std::string(command.text("rule"))};
  if (const std::string_view filter = command.text("filter"); !filter.empty())
    spec.filter = compile_tap_filter(filter);
  if (!command.text("verdict").empty()) spec.verdicts = parse_verdict_list(command.text("verdict"));
  require_selected_rule(spec, policy);
  return spec;
}

struct OpenCapture {
  std::shared_ptr<PcapngQueue> queue;
  std::shared_ptr<TapHandle> tap;  // null once it is stopped
};

struct OpenTalkers {
  std::shared_ptr<Talkers> talkers;
  std::shared_ptr<TapHandle> tap;  // one of these two feeds them
  std::shared_ptr<StreamTalkers> from_stream;
  std::shared_ptr<const int> place;
};

void start_capture(const Call& call, Policy& policy) {
  const Command& command = call.command;
  OpenCapture& capture = call.caller.attachments.edit<OpenCapture>();
  TapSpec spec = read_selection(command, policy);
  const auto one_in = static_cast<uint32_t>(command.number("one_in", kMaxSampleRate));
  const auto snap_length = static_cast<uint32_t>(command.number("snap_length", kMaxSnapLength));
  spec.sampled = command.flag("sampled");
  spec.one_in = std::max(one_in, 1U);
  if (snap_length != 0) spec.snap_length = snap_length;
  if (spec.sampled && one_in != 0)
    throw InputError("sample actions have their own rates; ask for their packets or for one in N, not both");
  if (spec.sampled && !policy.part<Sampler>().has_sample_actions())
    call.reply.note("no rule has a sample action yet");

  const bool chosen = spec.sampled || one_in != 0 || spec.names_rules() || !spec.filter.empty() ||
                      !command.text("verdict").empty();
  if (!chosen && policy.part<Sampler>().has_sample_actions()) {
    spec.sampled = true;
    call.reply.note("capturing what the sample actions pick; --one-in 1 gives every packet");
  }
  auto queue = std::make_shared<PcapngQueue>(policy.ports());
  OpenCapture started{queue, policy.part<Sampler>().open_tap(spec, queue)};
  call.reply.output(queue->header());
  capture = std::move(started);
}

void read_capture(const Call& call, Policy& policy) {
  OpenCapture& capture = call.caller.attachments.edit<OpenCapture>();
  if (!capture.queue) throw InputError("this connection has no capture; send capture_start first");
  Bytes blocks;
  const auto fetch = [&](TapLosses /*lost*/) { blocks.swap(capture.queue->blocks()); };
  policy.part<Sampler>().drain();
  capture.tap ? capture.tap->with_sink(fetch) : fetch({});
  call.reply.output(blocks);
}

void stop_capture(const Call& call, Policy& policy) {
  OpenCapture& capture = call.caller.attachments.edit<OpenCapture>();
  if (!capture.tap) throw InputError("no capture is running on this connection");
  policy.part<Sampler>().drain();
  const uint64_t lost = capture.tap->with_sink([](TapLosses losses) { return losses.samples; });
  capture.tap.reset();
  call.reply.output(json_line([&](JsonWriter& json) {
    json.field("samples", capture.queue->samples());
    json.field("lost", lost);
  }));
}

// Each count that the stream feeds holds a copy of `places`.
void start_talkers(const Call& call, Policy& policy, const std::shared_ptr<const int>& places) {
  const Command& command = call.command;
  OpenTalkers& open = call.caller.attachments.edit<OpenTalkers>();
  TapSpec spec = read_selection(command, policy);
  spec.budget = Talkers::kSamplesPerSecond;
  spec.snap_length = Talkers::kSnapLength;
  const std::string_view by = command.text("by");
  if (!by.empty() && by != "packets" && by != "bytes")
    throw InputError(fmt::format("cannot rank by {}; expected packets or bytes", quote_for_message(by)));
  auto talkers = std::make_shared<Talkers>(by == "bytes" ? &Traffic::bytes : &Traffic::packets);
  if (!StreamTalkers::can_serve(spec)) {
    open = {talkers, policy.part<Sampler>().open_tap(spec, talkers)};
    return;
  }
  if (!open.place && static_cast<size_t>(places.use_count()) > kMaxTaps)
    throw Error(fmt::format("{} talkers are running, which is the most; end one first", kMaxTaps));
  open = {talkers, nullptr, std::make_shared<StreamTalkers>(policy.part<SampleStream>(), spec, talkers),
          places};
}

void read_talkers(const Call& call, Policy& policy) {
  const Command& command = call.command;
  OpenTalkers& open = call.caller.attachments.edit<OpenTalkers>();
  constexpr size_t kUsualRows = 5;
  if (!open.talkers) throw InputError("this connection is not counting talkers; send talkers_start first");
  const size_t asked = command.number("rows", HeavyHitters::kCapacity / 2);
  const size_t rows = asked != 0 ? asked : kUsualRows;
  const bool json = command.wants_json();
  const auto print = [&](TapLosses lost) {
    return json ? open.talkers->json(rows, lost) : open.talkers->text(rows, lost);
  };
  open.tap ? policy.part<Sampler>().drain() : policy.part<SampleStream>().catch_up();
  call.reply.output(open.tap ? open.tap->with_sink(print) : print({.samples = open.from_stream->lost()}));
}

}  // namespace

std::vector<CommandSpec> tap_commands(Policy& policy) {
  const auto on = [&](void (*run)(const Call&, Policy&)) {
    return [&policy, run](const Call& call) { run(call, policy); };
  };
  return {
      {.name = "capture_start",
       .arguments = {"stage", "rule", "verdict", "filter", "one_in", "sampled", "snap_length"},
       .run = on(start_capture)},
      {.name = "capture_read", .run = on(read_capture)},
      {.name = "capture_stop", .run = on(stop_capture)},
      {.name = "talkers_start",
       .arguments = {"stage", "rule", "verdict", "filter", "by"},
       .run = [&policy, places = std::make_shared<const int>()](
                  const Call& call) { start_talkers(call, policy, places); }},
      {.name = "talkers_read", .arguments = {"format", "rows"}, .run = on(read_talkers)},
  };
}

}  // namespace weir::control
