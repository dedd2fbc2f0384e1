#include "weir/replay/replay.h"

#include <fmt/core.h>

#include <algorithm>
#include <exception>
#include <utility>

#include "weir/base/json.h"
#include "weir/base/text.h"
#include "weir/config/rule_text.h"
#include "weir/replay/capture_clock.h"
#include "weir/replay/in_port.h"
#include "weir/replay/offline_host.h"
#include "weir/replay/verdict_files.h"

namespace weir {
namespace {

constexpr uint64_t kPacketsBetweenReports = 64 * kMaxBurst;

// What gave a packet its verdict.
struct Decision {
  size_t stage = 0;
  RuleId rule = kNoRule;
  Malformed malformed = Malformed::No;
  Verdict verdict = Verdict::Pass;
  PortIndex out_port = 0;
  bool host = false;
  DropCause cause = DropCause::None;
};

// A rule of a stage that only monitors matched a packet.
struct Rehearsal {
  size_t stage = 0;
  RuleId rule = kNoRule;
  DropCause cause = DropCause::None;
  std::optional<Verdict> instead;  // of the rule's verdict: a meter's, or one that the stage chose itself
};

struct SentCopy {
  PortIndex port;
  CapturedFrame frame;
};

void write_cause(JsonWriter& json, DropCause cause) {
  if (cause != DropCause::None) json.field("cause", kDropCauseNames[static_cast<unsigned>(cause)]);
}

// In seconds; zero if no packet affects a later one.
uint32_t longest_memory(const Policy& policy) {
  std::chrono::seconds longest{0};
  for (const auto& part : policy.parts()) longest = std::max(longest, part->longest_memory());
  return static_cast<uint32_t>(longest.count());
}

// Opening an output empties it, so none may be a file that the replay reads or that it writes otherwise.
void require_distinct_files(const Config& config, const std::filesystem::path& capture,
                            const ReplayOptions& options) {
  std::vector<std::filesystem::path> outputs;
  if (!options.out.empty()) outputs = VerdictFiles::paths(options.out, config.port_names());
  const auto require_apart = [](const std::filesystem::path& output, const std::filesystem::path& other) {
    std::error_code absent;
    if (!std::filesystem::is_regular_file(output, absent) ||
        !std::filesystem::equivalent(output, other, absent))
      return;
    throw InputError(fmt::format(
        "{}: the replay would write over this file; choose another place for its output", other.string()));
  };
  for (const std::filesystem::path& output : outputs) require_apart(options.trace, output);
  outputs.push_back(options.trace);
  for (const std::filesystem::path& output : outputs) {
    require_apart(output, capture);
    require_apart(output, config.file);
  }
}

// A capture in the place of a worker's ports. Host traffic stays out of the bursts, but keeps its place in
// the output.
class CapturePorts final : public PacketIo, public Observer, public CopySink {
 public:
  CapturePorts(Policy& policy, const Config& config, const std::filesystem::path& capture,
               const ReplayOptions& options)
      : policy_(policy),
        options_(options),
        in_port_(find_in_port(options.in_port, policy.ports())),
        reader_(capture),
        host_(host_on_port(config, options.in_port), policy.ports()) {
    if (!options.out.empty()) files_.emplace(options.out, policy.ports());
    if (!options.trace.empty()) trace_.emplace(options.trace);
    // With room for the longest path, no step allocates.
    const std::vector<StageSpec>& stages = policy.layout().stages;
    const size_t monitors =
        std::count_if(stages.begin(), stages.end(), [](const StageSpec& stage) { return stage.monitor; });
    for (std::vector<Rehearsal>& rehearsals : rehearsals_) rehearsals.reserve(monitors * (kMaxJumps + 2));
  }

  bool receive(Burst& burst) noexcept override {
    // The worker may not throw, so a failure waits for finish().
    try {
      do {
        write_batch();
        read_batch();
        fill(burst);
      } while (batch_size_ > 0 && burst.size == 0);
      for (const auto& part : policy_.parts())
        part->replay_reached(std::chrono::nanoseconds(burst.size != 0 ? arrivals_[0] : clock_.now()));
    } catch (...) {
      failure_ = std::current_exception();
    }
    return !failure_ && batch_size_ > 0;
  }

  void dispatch(Burst& burst) noexcept override {
    for (unsigned i = 0; i < burst.size; ++i) {
      decisions_[slots_[i]].verdict = burst.verdict[i];
      decisions_[slots_[i]].out_port = burst.out_port[i];
      // An action may have moved either end of the frame.
      CapturedFrame& frame = frames_[slots_[i]];
      frame.bytes.erase(0, burst.headroom(i));
      frame.bytes.resize(burst.length[i]);
      frame.wire_length = burst.wire_length(i);
    }
  }

  void malformed(unsigned packet, Malformed cause) noexcept override {
    decisions_[slots_[packet]] = {.malformed = cause};
    const CapturedFrame& frame = frames_[slots_[packet]];
    if (frame.bytes.size() - kOfflineHeadroom < frame.wire_length) ++result_.cut_headers;
  }
  void looked(unsigned packet, size_t stage, RuleId rule) noexcept override {
    decisions_[slots_[packet]] = {stage, rule};
    if (rule != kNoRule && is_monitor(stage)) rehearsals_[slots_[packet]].push_back({stage, rule});
  }
  void decided(unsigned packet, size_t stage, Verdict verdict) noexcept override {
    if (is_monitor(stage) && decisions_[slots_[packet]].rule != kNoRule)
      rehearsals_[slots_[packet]].back().instead = verdict;
  }
  void refused(unsigned packet, size_t stage, DropCause cause) noexcept override {
    (is_monitor(stage) ? rehearsals_[slots_[packet]].back().cause : decisions_[slots_[packet]].cause) = cause;
    decided(packet, stage, Verdict::Drop);
  }
  void unmatched(unsigned packet) noexcept override { decisions_[slots_[packet]] = {}; }

  void send_copies(const Burst& burst, PacketMask packets, PortIndex port) noexcept override {
    keep_copies(burst, packets, port, copies_);
  }
  void send_answers(const Burst& answers, PacketMask packets) noexcept override {
    keep_copies(answers, packets, answers.in_port, answers_);
  }

  ReplayResult finish() {
    if (failure_) std::rethrow_exception(failure_);
    if (files_) files_->close();
    if (trace_) trace_->close();
    return result_;
  }

 private:
  void keep_copies(const Burst& burst, PacketMask packets, PortIndex port,
                   std::span<std::vector<SentCopy>> by_slot) noexcept {
    try {
      for (const unsigned i : Bits(packets)) {
        CapturedFrame copy = frames_[slots_[i]];
        copy.bytes.assign(reinterpret_cast<const char*>(burst.data[i]), burst.length[i]);
        copy.wire_length = burst.wire_length(i);
        by_slot[slots_[i]].push_back({port, std::move(copy)});
      }
    } catch (...) {
      failure_ = std::current_exception();
    }
  }

  bool is_monitor(size_t stage) const {
    return stage < policy_.layout().stages.size() && policy_.layout().stages[stage].monitor;
  }

  void read_batch() {
    // A capture holds both directions, and an answer must find what the packet before it has recorded.
    const unsigned most = longest_memory_ != 0 ? 1 : kMaxBurst;
    batch_size_ = 0;
    try {
      while (batch_size_ < most && result_.damage.empty() && reader_.next(frames_[batch_size_]))
        ++batch_size_;
    } catch (const InputError& error) {
      result_.damage = error.what();
    }
  }

  void fill(Burst& burst) {
    burst.in_port = in_port_;
    burst.queue = options_.queue;
    burst.size = 0;
    burst.find_headroom = headroom_from_buffer;
    burst.nanoseconds = arrivals_;
    burst.copies = this;
    for (unsigned slot = 0; slot < batch_size_; ++slot) {
      frames_[slot].bytes.insert(0, kOfflineHeadroom, '\0');
      rehearsals_[slot].clear();
      copies_[slot].clear();
      answers_[slot].clear();
      append(burst, slot);
    }
    const PacketMask for_host = host_.select(burst);
    burst.size = 0;
    for (unsigned slot = 0; slot < batch_size_; ++slot) {
      decisions_[slot] = {.host = (for_host >> slot & 1) != 0};
      if (decisions_[slot].host) {
        result_.host += {1, frames_[slot].wire_length};
        frames_[slot].bytes.erase(0, kOfflineHeadroom);
      } else {
        if (!std::exchange(has_started_, true)) tell_date(frames_[slot]);
        arrivals_[burst.size] = clock_.advance_to(frames_[slot]);
        append(burst, slot);
      }
    }
  }

  void tell_date(const CapturedFrame& frame) {
    constexpr uint64_t kLatest = uint64_t{1} << 37;  // a damaged capture may claim any time
    const std::chrono::milliseconds date(std::min(frame.seconds, kLatest) * 1000 +
                                         frame.nanoseconds / 1'000'000);
    for (const auto& part : policy_.parts())
      part->replay_starts(std::chrono::sys_time<std::chrono::milliseconds>(date));
  }

  void append(Burst& burst, unsigned slot) {
    CapturedFrame& frame = frames_[slot];
    slots_[burst.size] = slot;
    burst.buffer[burst.size] = frame.bytes.data();
    burst.set_frame(burst.size++, reinterpret_cast<uint8_t*>(frame.bytes.data()) + kOfflineHeadroom,
                    frame.bytes.size() - kOfflineHeadroom, frame.wire_length);
  }

  void write_batch() {
    for (unsigned slot = 0; slot < batch_size_; ++slot) {
      const Decision& decision = decisions_[slot];
      ++packets_;
      if (trace_) trace_->write(json_line([&](JsonWriter& json) { write_trace(json, slot); }));
      if (files_) {
        for (const SentCopy& copy : copies_[slot]) files_->write(Verdict::Forward, copy.port, copy.frame);
        for (const SentCopy& answer : answers_[slot]) files_->write(Verdict::Tx, answer.port, answer.frame);
        files_->write(decision.verdict, decision.out_port, frames_[slot]);
      }
      if (packets_ % kPacketsBetweenReports == 0 && options_.progress)
        options_.progress(packets_, reader_.progress());
    }
  }

  void write_trace(JsonWriter& json, unsigned slot) const {
    const Decision& decision = decisions_[slot];
    const bool leaves = decision.verdict == Verdict::Forward || decision.verdict == Verdict::Tx;
    json.field("packet", packets_);
    json.field("verdict", kVerdictNames[static_cast<unsigned>(decision.verdict)]);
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
    if (!answers_[slot].empty()) json.field("answered", true);
    if (!copies_[slot].empty()) {
      json.array("copies", [&] {
        for (const SentCopy& copy : copies_[slot]) json.value(policy_.ports()[copy.port]);
      });
    }
    if (!rehearsals_[slot].empty()) {
      json.array("monitor", [&] {
        for (const Rehearsal& each : rehearsals_[slot]) json.object([&] { write_rehearsal(json, each); });
      });
    }
  }

  void write_rehearsal(JsonWriter& json, const Rehearsal& rehearsal) const {
    const RuleSpec rule = policy_.rule_by_id(rehearsal.stage, rehearsal.rule)->spec;
    json.field("stage", policy_.layout().stages[rehearsal.stage].name);
    json.field("rule", rule.name);
    json.field("would", rehearsal.instead
                            ? std::string(kVerdictNames[static_cast<unsigned>(*rehearsal.instead)])
                            : print_verdict(*rule.treatment));
    write_cause(json, rehearsal.cause);
  }

  Policy& policy_;
  const ReplayOptions& options_;
  const PortIndex in_port_;
  CaptureReader reader_;
  OfflineHost host_;
  std::optional<VerdictFiles> files_;
  std::optional<OutputFile> trace_;

  unsigned batch_size_ = 0;
  CapturedFrame frames_[kMaxBurst];  // while they are in a burst, with headroom before them
  std::vector<Rehearsal> rehearsals_[kMaxBurst];
  std::vector<SentCopy> copies_[kMaxBurst];
  std::vector<SentCopy> answers_[kMaxBurst];
  const uint32_t longest_memory_ = longest_memory(policy_);
  CaptureClock clock_{longest_memory_};
  uint64_t arrivals_[kMaxBurst] = {};  // for each packet of the burst
  Decision decisions_[kMaxBurst];
  unsigned slots_[kMaxBurst] = {};  // for each packet of the burst, its place in the batch

  bool has_started_ = false;
  uint64_t packets_ = 0;
  ReplayResult result_;
  std::exception_ptr failure_;
};

}  // namespace

ReplayResult replay(Policy& policy, const Config& config, const std::filesystem::path& capture,
                    const ReplayOptions& options) {
  require_distinct_files(config, capture, options);
  for (const auto& part : policy.parts()) part->make_repeatable();
  CapturePorts ports(policy, config, capture, options);
  const auto burst = std::make_unique<Burst>();
  Worker(policy, 0, &ports).run(ports, *burst);
  for (const auto& part : policy.parts()) part->expire();
  return ports.finish();
}

}  // namespace weir
