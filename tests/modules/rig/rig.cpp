#include "tests/modules/rig/rig.h"

#include <sstream>

#include "weir/replay/replay.h"

namespace weir::test {
namespace {

Bytes timed_pcap(const std::vector<Bytes>& frames, uint64_t gap) {
  Bytes file;
  const auto words = [&](std::initializer_list<uint64_t> values) {
    for (const uint64_t value : values) file.append(reinterpret_cast<const char*>(&value), 4);
  };
  words({0xa1b23c4d, 0x00040002, 0, 0, 65535, 1});
  uint64_t time = 1'700'000'000 * kSecond;
  for (const Bytes& frame : frames) {
    words({time / kSecond, time % kSecond, frame.size(), frame.size()});
    file += frame;
    time += gap;
  }
  return file;
}

}  // namespace

Config two_ports(const std::string& body) {
  return parse_config("ports: [{name: wan, iface: a}, {name: lan, iface: b}]\n" + body, "f");
}

Config acting(const std::string& actions) {
  return two_ports("stages: [{name: s, rules: [{name: r, verdict: pass, actions: [\n" + actions + "]}]}]");
}

InForce::InForce(Config rules, unsigned workers)
    : config(std::move(rules)), policy({.ports = config.port_names(), .workers = workers}) {
  install(policy, config);
}

RuleInfo InForce::rule(std::string_view stage, std::string_view name) const {
  return policy.find_rule(policy.find_stage(stage).value(), name).value();
}

uint64_t InForce::dropped_for(DropCause cause) const {
  return policy.totals().drops[static_cast<unsigned>(cause)].packets;
}

std::vector<std::string> InForce::replay(const std::vector<Bytes>& frames, uint64_t gap) {
  weir::replay(policy, config, scratch.write("in.pcap", timed_pcap(frames, gap)),
               {.trace = scratch.path("trace"), .out = scratch.path("out")});
  std::vector<std::string> trace;
  std::istringstream lines(read_file(scratch.path("trace")));
  for (std::string line; std::getline(lines, line);) trace.push_back(line);
  return trace;
}

std::vector<Bytes> InForce::replayed(const std::string& file) const {
  std::vector<Bytes> frames;
  CaptureReader reader(scratch.path("out/" + file));
  for (CapturedFrame frame; reader.next(frame);) frames.push_back(frame.bytes);
  return frames;
}

void Feeder::add(ByteView frame, std::optional<uint64_t> arrival, size_t headroom) {
  Bytes& buffer = buffers_[size_].assign(headroom, '\0').append(frame);
  arrivals_[size_] = arrival.value_or(0);
  burst_->nanoseconds = arrival ? arrivals_ : nullptr;
  burst_->find_headroom = headroom_from_buffer;
  burst_->buffer[size_] = buffer.data();
  burst_->set_frame(size_++, reinterpret_cast<uint8_t*>(buffer.data()) + headroom, frame.size(),
                    frame.size());
}

const Burst& Feeder::send() {
  burst_->size = std::exchange(size_, 0);
  worker_.process(*burst_);
  return *burst_;
}

std::pair<std::string_view, Bytes> Feeder::send(ByteView frame, size_t headroom) {
  add(frame, {}, headroom);
  const Burst& burst = send();
  EXPECT_EQ(burst.wire_length(0), burst.length[0]);
  return {kVerdictNames[static_cast<unsigned>(burst.verdict[0])],
          Bytes(reinterpret_cast<const char*>(burst.data[0]), burst.length[0])};
}

void expect_full_burst_fares_as_its_frames_alone(Policy& policy, const std::vector<PlacedFrame>& frames) {
  constexpr uint32_t kBufferHeader = 8;
  ASSERT_EQ(frames.size(), kMaxBurst);
  const auto burst = std::make_unique<Burst>();
  burst->size = kMaxBurst;
  burst->room_offset = kBufferHeader;
  std::vector<std::vector<uint8_t>> buffers(kMaxBurst);
  for (unsigned i = 0; i < kMaxBurst; ++i) {
    const auto& [frame, headroom] = frames[i];
    const Bytes whole = Bytes(kBufferHeader + headroom, 'x') + frame;
    buffers[i].assign(whole.begin(), whole.end());
    burst->buffer[i] = buffers[i].data();
    burst->set_frame(i, buffers[i].data() + kBufferHeader + headroom, frame.size(), frame.size());
  }
  Worker(policy, 0).process(*burst);
  Feeder alone(policy);
  for (unsigned i = 0; i < kMaxBurst; ++i) {
    const Bytes frame(reinterpret_cast<const char*>(burst->data[i]), burst->wire_length(i));
    ASSERT_EQ(std::pair(kVerdictNames[static_cast<unsigned>(burst->verdict[i])], frame),
              alone.send(frames[i].frame, frames[i].headroom))
        << "frame " << i;
    ASSERT_TRUE(burst->is_whole(i));
  }
}

Bytes frame_from(const std::string& source, size_t size) {
  if (source.find(':') == std::string::npos)
    return ethernet(ipv4(udp(1, 2, Bytes(size - 42, 0)), {.src = source}));
  return ethernet(ipv6(udp(1, 2, Bytes(size - 62, 0)), {.src = source}));
}

}  // namespace weir::test
