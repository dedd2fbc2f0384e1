// The comparisons on devices in memory. All variants feed the same worker, with the same tables.
#include <fmt/core.h>
#include <rte_mbuf.h>

#include "bench/design_compare.h"
#include "bench/design_metadata.h"
#include "bench/huge_pages.h"
#include "bench/measure.h"
#include "weir/pipeline/worker.h"
#include "weir/rules/install.h"

namespace weir::bench {
namespace {

constexpr size_t kDesignFlows = 256;
constexpr size_t kDesignLap = 16384;  // packets: more than a pool has buffers, and as many of each flow
constexpr size_t kDesignMemory = size_t{256} << 20;

class DesignIo final : public PacketIo {
 public:
  DesignIo(DesignDevice& device, size_t packets) : device_(device), packets_left_(packets) {}

  bool receive(Burst& burst) noexcept override {
    if (packets_left_ == 0) return false;
    const unsigned count = device_.receive(buffers_);
    for (unsigned i = 0; i < count; ++i) {
      auto* frame = rte_pktmbuf_mtod(buffers_[i], uint8_t*);
      rte_prefetch0(frame);
      burst.set_frame(i, frame, buffers_[i]->data_len, buffers_[i]->pkt_len);
    }
    burst.size = count;
    packets_left_ -= count;
    return count != 0;
  }

  // A device's flows all fare alike, and the counters would show it if they did not.
  void dispatch(Burst& burst) noexcept override {
    if (burst.verdict[0] == Verdict::Tx) return device_.transmit(buffers_, burst.size);
    device_.release(buffers_, burst.size);
  }

 private:
  DesignDevice& device_;
  size_t packets_left_;
  rte_mbuf* buffers_[kMaxBurst] = {};
};

struct NamedShape {
  std::string name;
  DeviceShape shape;
};

class DesignTrials {
 public:
  DesignTrials(Comparisons& comparisons, double seconds) : comparisons_(comparisons), seconds_(seconds) {
    const std::vector<Flow> flows = scattered_flows(2 * kDesignFlows);
    dropped_.assign(flows.begin(), flows.begin() + kDesignFlows);
    returned_.assign(flows.begin() + kDesignFlows, flows.end());
    install(policy_,
            parse_config(design_rule_file(dropped_, "{name: in, device: net_pcap0}"), "design.yaml"));
  }

  void compare(const std::string& setting, const NamedShape& chosen, const NamedShape& other,
               Verdict verdict = Verdict::Drop) {
    const std::vector<Flow>& flows = verdict == Verdict::Drop ? dropped_ : returned_;
    DesignDevice ours(chosen.shape, flows);
    DesignDevice theirs(other.shape, flows);
    comparisons_.compare(setting, {chosen.name, [&] { return worker_turn(ours, verdict); }},
                         {other.name, [&] { return worker_turn(theirs, verdict); }});
  }

  void compare_metadata(const std::string& setting, const DeviceShape& shape) {
    DesignDevice device(shape, dropped_);
    MetadataModel model(dropped_);
    const auto turn = [&](MetadataModel::Place place) {
      const Laps laps = time_laps([&] { model.run(device, place, kDesignLap); });
      model.check(laps.packets);
      device.require_no_leak();
      return laps.reading;
    };
    comparisons_.compare(setting, {"metadata apart", [&] { return turn(MetadataModel::Place::Apart); }},
                         {"in the mbuf", [&] { return turn(MetadataModel::Place::InMbuf); }});
  }

 private:
  struct Laps {
    size_t packets;
    TurnRate reading;
  };

  // The first lap only refills the caches that the other side emptied.
  Laps time_laps(const std::function<void()>& lap) const {
    lap();
    size_t timed = 0;
    const Stopwatch watch;
    for (; timed == 0 || watch.seconds() < seconds_; timed += kDesignLap) lap();
    return {timed + kDesignLap, {static_cast<double>(timed) / watch.seconds() / 1e6}};
  }

  TurnRate worker_turn(DesignDevice& device, Verdict verdict) {
    const uint64_t sent_before = device.transmitted();
    const Laps laps = time_laps([&] {
      DesignIo ports(device, kDesignLap);
      worker_.run(ports, *burst_);
    });
    const uint64_t sent = device.transmitted() - sent_before;
    if (const uint64_t due = verdict == Verdict::Tx ? laps.packets : 0; sent != due)
      throw Error(fmt::format("the device sent {} packets, and should have sent {}", sent, due));
    if (verdict == Verdict::Drop) drops_of_each_ += laps.packets / kDesignFlows;
    policy_.for_each_rule(0, [&](const RuleInfo& rule) {
      if (rule.traffic.packets == drops_of_each_) return;
      throw Error(fmt::format("rule {} counted {} packets of {}", rule.spec.name, rule.traffic.packets,
                              drops_of_each_));
    });
    device.require_no_leak();
    return laps.reading;
  }

  Comparisons& comparisons_;
  double seconds_;
  std::vector<Flow> dropped_;
  std::vector<Flow> returned_;
  Policy policy_{{.ports = {"in"}}};
  Worker worker_{policy_, 0};
  std::unique_ptr<Burst> burst_ = std::make_unique<Burst>();
  uint64_t drops_of_each_ = 0;
};

void compare_buffers(DesignTrials& trials, const std::string& on, DeviceShape::Source source) {
  const DeviceShape weirs{.source = source};
  // Two pools lie in different memory, which no number of rounds evens out. This shows how much that is.
  trials.compare(on + ", control", {"weir's pool", weirs}, {"another such", weirs});
  trials.compare(on + ", per-core cache", {"LIFO", weirs}, {"FIFO", {.source = source, .lifo = false}});
  trials.compare(on + ", no cache", {"LIFO", {.source = source, .cached = false}},
                 {"FIFO", {.source = source, .lifo = false, .cached = false}});
  trials.compare(on, {"4096-byte stride", weirs},
                 {"ordinary stride", {.source = source, .page_stride = false}});
  trials.compare_metadata(on + ", model pipeline", weirs);
}

}  // namespace

void compare_in_memory(Comparisons& comparisons, double turn_seconds) {
  const HugePages pages(kDesignMemory);
  if (!pages.available()) fmt::print(stderr, "The buffers get no huge pages. Run as root.\n");
  pin_to_core(1);
  pages.start_eal();
  DesignTrials trials(comparisons, turn_seconds);
  compare_buffers(trials, "net_pcap", DeviceShape::Source::Pcap);
  compare_buffers(trials, "receive ring", DeviceShape::Source::Ring);
  for (unsigned burst = 1; burst < kMaxBurst; burst *= 2) {
    trials.compare("net_pcap", {fmt::format("bursts of {}", kMaxBurst), {}},
                   {fmt::format("bursts of {}", burst), {.burst = burst}});
  }
  trials.compare("net_pcap, tx", {"batched TX", {}}, {"immediate TX", {.batched_tx = false}}, Verdict::Tx);
}

}  // namespace weir::bench
