#include "weir/replay/replay.h"

#include <fmt/core.h>

#include <algorithm>
#include <exception>
#include <map>
#include <utility>

#include "weir/base/text.h"
#include "weir/replay/capture_clock.h"
#include "weir/replay/in_port.h"
#include "weir/replay/offline_host.h"
#include "weir/replay/trace_file.h"
#include "weir/replay/verdict_files.h"

namespace weir {
namespace {

constexpr uint64_t kPacketsBetweenReports = 64 * kMaxBurst;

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
class CapturePorts final : public Observer, public CopySink {
 public:
  CapturePorts(Policy& policy, const Config& config, const std::filesystem::path& capture,
               const ReplayOptions& options)
      : policy_(policy),
        options_(options),
        in_port_(find_in_port(options.in_port, policy.ports())),
        reader_(capture),
        host_(host_on_port(config, options.in_port), policy.ports()) {
    if (!options.out.empty()) files_.emplace(options.out, policy.ports());
    if (!options.trace.empty()) trace_.emplace(options.trace, policy);
    // With room for the longest path, no step allocates.
    const std::vector<StageSpec>& stages = policy.layout().stages;
    longest_rehearsal_ = std::ranges::count(stages, true, &StageSpec::monitor) * (kMaxJumps + 2);
  }

  bool receive(Burst& burst) noexcept {
    or_fail([&] {
      do {
        write_batch();
        read_batch();
        fill(burst);
      } while (batch_size_ > 0 && burst.size == 0);
      for (const auto& part : policy_.parts())
        part->replay_reached(std::chrono::nanoseconds(burst.size != 0 ? arrivals_[0] : clock_.now()));
    });
    return !failure_ && batch_size_ > 0;
  }

  void dispatch(Burst& burst) noexcept {
    or_fail([&] {
      for (unsigned i = 0; i < burst.size; ++i) {
        ReplayedPacket& packet = *in_burst_[i];
        if (!packet.held) note_verdict(packet, burst, i);
        // An action may have moved either end of the frame.
        packet.frame.bytes.erase(0, burst.headroom(i));
        packet.frame.bytes.resize(burst.length[i]);
      }
      write_batch();
    });
  }

  void malformed(unsigned packet, Malformed cause) noexcept override {
    decision(packet) = {.malformed = cause};
    const CapturedFrame& frame = in_hand_[packet]->frame;
    if (frame.bytes.size() - (in_hand_ == in_burst_ ? kOfflineHeadroom : 0) < frame.wire_length)
      ++result_.cut_headers;
  }
  void looked(unsigned packet, size_t stage, RuleId rule) noexcept override {
    decision(packet) = {stage, rule};
    if (rule != kNoRule && is_monitor(stage)) in_hand_[packet]->rehearsals.push_back({stage, rule});
  }
  void decided(unsigned packet, size_t stage, Verdict verdict) noexcept override {
    if (is_monitor(stage) && decision(packet).rule != kNoRule)
      in_hand_[packet]->rehearsals.back().instead = verdict;
  }
  void refused(unsigned packet, size_t stage, DropCause cause) noexcept override {
    (is_monitor(stage) ? in_hand_[packet]->rehearsals.back().cause : decision(packet).cause) = cause;
    decided(packet, stage, Verdict::Drop);
  }
  void unmatched(unsigned packet) noexcept override { decision(packet) = {}; }
  void held(unsigned packet) noexcept override { in_hand_[packet]->held = true; }

  void send_copies(const Burst& burst, PacketMask packets, PortIndex port) noexcept override {
    keep_copies(burst, packets, port, &ReplayedPacket::copies);
  }
  void send_answers(const Burst& answers, PacketMask packets) noexcept override {
    keep_copies(answers, packets, answers.in_port, &ReplayedPacket::answers);
  }
  void send_by_verdict(const Burst& burst, PacketMask packets) noexcept override {
    keep_copies(burst, packets, 0, &ReplayedPacket::pieces);
  }

  void before_held(const Burst& burst) noexcept override {
    in_hand_ = released_;
    for (unsigned i = 0; i < burst.size; ++i) {
      const auto found = held_.find(burst.serials[i]);
      released_[i] = found != held_.end() ? &found->second : &stray_;
      released_[i]->held = false;
    }
  }
  void send_held(const Burst& burst) noexcept override {
    in_hand_ = in_burst_;
    or_fail([&] {
      for (unsigned i = 0; i < burst.size; ++i) {
        ReplayedPacket& packet = *released_[i];
        if (packet.held || failure_) continue;
        note_verdict(packet, burst, i);
        packet.frame.bytes.assign(reinterpret_cast<const char*>(burst.data[i]), burst.length[i]);
        write_packet(packet);
        held_.erase(burst.serials[i]);
      }
    });
  }

  ReplayResult finish() {
    if (failure_) std::rethrow_exception(failure_);
    if (files_) files_->close();
    if (trace_) trace_->close();
    return result_;
  }

 private:
  // The worker may not throw, so a failure waits for finish().
  template <class Work>
  void or_fail(Work work) noexcept {
    try {
      work();
    } catch (...) {
      failure_ = std::current_exception();
    }
  }

  Decision& decision(unsigned packet) const { return in_hand_[packet]->decision; }

  static void note_verdict(ReplayedPacket& packet, const Burst& burst, unsigned i) {
    packet.decision.verdict = burst.verdict[i];
    packet.decision.out_port = burst.out_port[i];
    packet.frame.wire_length = burst.wire_length(i);
  }

  void keep_copies(const Burst& burst, PacketMask packets, PortIndex port,
                   std::vector<SentCopy> ReplayedPacket::*list) noexcept {
    or_fail([&] {
      for (const unsigned i : Bits(packets)) {
        CapturedFrame copy = in_hand_[i]->frame;
        copy.bytes.assign(reinterpret_cast<const char*>(burst.data[i]), burst.length[i]);
        copy.wire_length = burst.wire_length(i);
        (in_hand_[i]->*list).push_back({port, std::move(copy)});
      }
    });
  }

  bool is_monitor(size_t stage) const {
    return stage < policy_.layout().stages.size() && policy_.layout().stages[stage].monitor;
  }

  void read_batch() {
    // A capture holds both directions, and an answer must find what the packet before it has recorded.
    const unsigned most = longest_memory_ != 0 ? 1 : kMaxBurst;
    batch_size_ = 0;
    try {
      while (batch_size_ < most && result_.damage.empty() && reader_.next(batch_[batch_size_].frame))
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
    burst.serials = serials_;
    burst.copies = this;
    const std::span batch(batch_, batch_size_);
    for (ReplayedPacket& packet : batch) {
      packet.number = ++packets_;
      packet.held = false;
      packet.frame.bytes.insert(0, kOfflineHeadroom, '\0');
      packet.rehearsals.clear();
      packet.rehearsals.reserve(longest_rehearsal_);
      for (std::vector<SentCopy>* list : {&packet.copies, &packet.answers, &packet.pieces}) list->clear();
      append(burst, packet);
    }
    PacketMask for_host = host_.select(burst);
    burst.size = 0;
    for (ReplayedPacket& packet : batch) {
      packet.decision = {.host = (for_host & 1) != 0};
      for_host >>= 1;
      if (packet.decision.host) {
        result_.host += {1, packet.frame.wire_length};
        packet.frame.bytes.erase(0, kOfflineHeadroom);
      } else {
        if (!std::exchange(has_started_, true)) tell_date(packet.frame);
        arrivals_[burst.size] = clock_.advance_to(packet.frame);
        append(burst, packet);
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

  void append(Burst& burst, ReplayedPacket& packet) {
    CapturedFrame& frame = packet.frame;
    in_burst_[burst.size] = &packet;
    serials_[burst.size] = packet.number;
    burst.buffer[burst.size] = frame.bytes.data();
    burst.set_frame(burst.size++, reinterpret_cast<uint8_t*>(frame.bytes.data()) + kOfflineHeadroom,
                    frame.bytes.size() - kOfflineHeadroom, frame.wire_length);
  }

  void write_batch() {
    for (ReplayedPacket& packet : std::span(batch_, std::exchange(batch_size_, 0))) {
      if (packet.number % kPacketsBetweenReports == 0 && options_.progress)
        options_.progress(packet.number, reader_.progress());
      if (packet.held) {
        held_[packet.number] = std::move(packet);
      } else {
        write_packet(packet);
      }
    }
  }

  void write_packet(const ReplayedPacket& packet) {
    if (trace_) trace_->write(packet);
    if (!files_) return;
    const Decision& decision = packet.decision;
    for (const SentCopy& copy : packet.copies) files_->write(Verdict::Forward, copy.port, copy.frame);
    for (const SentCopy& answer : packet.answers) files_->write(Verdict::Tx, answer.port, answer.frame);
    for (const SentCopy& piece : packet.pieces)
      files_->write(decision.verdict, decision.out_port, piece.frame);
    files_->write(decision.verdict, decision.out_port, packet.frame);
  }

  Policy& policy_;
  const ReplayOptions& options_;
  const PortIndex in_port_;
  CaptureReader reader_;
  OfflineHost host_;
  std::optional<VerdictFiles> files_;
  std::optional<TraceFile> trace_;

  unsigned batch_size_ = 0;
  ReplayedPacket batch_[kMaxBurst];
  std::map<uint64_t, ReplayedPacket> held_;  // by number
  ReplayedPacket stray_;                     // for those that a failure has kept out of there
  size_t longest_rehearsal_ = 0;
  const uint32_t longest_memory_ = longest_memory(policy_);
  CaptureClock clock_{longest_memory_};

  // For each packet of the burst.
  uint64_t arrivals_[kMaxBurst] = {};
  uint64_t serials_[kMaxBurst] = {};
  ReplayedPacket* in_burst_[kMaxBurst] = {};
  ReplayedPacket* released_[kMaxBurst] = {};  // the same for a burst of held packets
  ReplayedPacket** in_hand_ = in_burst_;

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
