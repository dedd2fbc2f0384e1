#include "bench/updates/updates_rig.h"

#include <ctime>

#include "bench/measure.h"
#include "bench/updates/updates_churn.h"

namespace weir::bench {
namespace {

constexpr std::string_view kRigConfig = R"(
version: 1
ports: [{name: in, device: net_null0}, {name: out, device: net_null1}]
on_exit: keep  # or the run directory would keep nothing
stages: [{name: edge, type: flower}]
)";

void store_big_endian(uint8_t* out, uint32_t value, unsigned size) {
  for (unsigned i = size; i-- > 0; value >>= 8) out[i] = static_cast<uint8_t>(value);
}

}  // namespace

TraceFrames::TraceFrames(std::span<const Header> headers) : frames_(headers.size()) {
  for (size_t i = 0; i < headers.size(); ++i) {
    uint8_t* const ip = frames_[i].data() + 14;
    store_big_endian(ip - 2, 0x0800, 2);
    store_big_endian(ip, 0x45000000 + 50, 4);
    ip[8] = 64;
    ip[9] = headers[i].protocol;
    store_big_endian(ip + 12, headers[i].src, 4);
    store_big_endian(ip + 16, headers[i].dst, 4);
    store_big_endian(ip + 20, headers[i].src_port, 2);
    store_big_endian(ip + 22, headers[i].dst_port, 2);
    store_big_endian(ip + 24, 30, 2);  // UDP's length
    ip[32] = 0x50;                     // TCP's
  }
}

size_t TraceFrames::fill(Burst& burst, size_t first) {
  burst.size = static_cast<unsigned>(std::min<size_t>(kMaxBurst, frames_.size() - first));
  for (unsigned i = 0; i < burst.size; ++i) burst.set_frame(i, frames_[first + i].data(), 64, 64);
  return first + burst.size == frames_.size() ? 0 : first + burst.size;
}

UpdateRig::UpdateRig(std::optional<state::Lasts> saves)
    : state_(directory_.path("state"), saves.value_or(state::Lasts::ForGood)),
      policy_({.ports = {"in", "out"}}),
      worker_(policy_, 0),
      server_(ControlSocket(socket()), policy_, parse_config(kRigConfig, "bench.yaml"),
              {.log = [](std::string_view /*line*/) {}, .state = saves ? &state_ : nullptr}),
      client_(socket()) {
  pin_to_core(0);  // the writer, and any thread that it starts, inherit this
  writer_ = std::thread([this] { server_.run(); });
}

UpdateRig::~UpdateRig() {
  server_.stop();
  writer_.join();
}

void UpdateRig::settle() {
  for (int tries = 0; tries < 400; ++tries) {
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(std::chrono::milliseconds(150));
    if (std::clock() - before < CLOCKS_PER_SEC / 200) return;
  }
}

void UpdateRig::beside(const std::function<void(Burst&)>& step, const std::function<void()>& meanwhile) {
  std::atomic<bool> running = false;
  const std::jthread worker([&](const std::stop_token& stop) {
    pin_to_core(1);
    const auto burst = std::make_unique<Burst>();
    running = true;
    running.notify_one();
    while (!stop.stop_requested()) step(*burst);
  });
  running.wait(false);
  meanwhile();
}

double UpdateRig::lookup_rate(TraceFrames& frames, const std::function<void()>& meanwhile) {
  // On a cache line of its own, away from what the client's thread writes.
  struct alignas(64) {
    size_t next = 0;
    Counter packets;
  } progress;
  double rate = 0;
  beside(
      [&](Burst& burst) {
        progress.next = frames.fill(burst, progress.next);
        worker_.process(burst);
        progress.packets.add(burst.size);
      },
      [&] {
        const uint64_t before = progress.packets.get();
        const Stopwatch watch;
        meanwhile();
        rate = static_cast<double>(progress.packets.get() - before) / watch.seconds();
      });
  return rate;
}

std::vector<Verdict> UpdateRig::verdicts(std::span<const Header> headers) {
  TraceFrames frames(headers);
  const auto burst = std::make_unique<Burst>();
  std::vector<Verdict> found;
  while (found.size() < headers.size()) {
    frames.fill(*burst, found.size());
    worker_.process(*burst);
    found.insert(found.end(), burst->verdict, burst->verdict + burst->size);
  }
  return found;
}

std::vector<double> UpdateRig::time_single_rules(size_t samples) {
  const Header probe{0xc6120001, 0xc6120002, 1024, 443, IPPROTO_TCP};
  TraceFrames frame({&probe, 1});
  const Stopwatch clock;
  std::atomic<double> obeyed_since = 0;  // zero while the worker sees no such rule
  const auto watch_probe = [&](Burst& burst) {
    frame.fill(burst, 0);
    worker_.process(burst);
    const bool obeys = burst.verdict[0] == Verdict::Forward;
    if (obeys != (obeyed_since != 0)) obeyed_since = obeys ? clock.seconds() : 0;
  };
  const auto commit_and_await = [&](client::Batch& batch, bool obeyed) {
    commit_or_throw(client_, batch);
    batch.clear();
    for (const Stopwatch patience; (obeyed_since != 0) != obeyed; std::this_thread::yield()) {
      if (patience.seconds() > 10) throw Error("the worker does not obey a change that was acknowledged");
    }
  };

  std::vector<double> times;
  client::Batch batch;
  client::Match match;
  beside(watch_probe, [&] {
    while (times.size() < samples) {
      const double start = clock.seconds();
      match.clear()
          .equals(Field::SrcIp, probe.src)
          .equals(Field::DstIp, probe.dst)
          .equals(Field::IpProto, probe.protocol);
      match.equals(Field::SrcPort, probe.src_port).equals(Field::DstPort, probe.dst_port);
      batch.add("edge", {.name = "probe",
                         .match = match.bytes(),
                         .verdict = client::Verdict::Forward,
                         .target = "out",
                         .priority = 0});
      commit_and_await(batch, true);
      times.push_back(obeyed_since - start);
      batch.remove("edge", "probe");
      commit_and_await(batch, false);
    }
  });
  return times;
}

}  // namespace weir::bench
