// weir-bench buffers: a worker with one rule on a model of a receive ring, with each layout of the buffers.
#include <fmt/core.h>
#include <rte_mbuf.h>

#include "bench/commands.h"
#include "bench/figures.h"
#include "bench/huge_pages.h"
#include "bench/measure.h"
#include "bench/options.h"
#include "bench/pipeline/clash_workload.h"
#include "weir/config/install.h"
#include "weir/mempool/buffer_pool.h"
#include "weir/pipeline/worker.h"

namespace weir::bench {
namespace {

// Cards and AF_XDP keep a ring of buffers waiting, so even the one freed last is not written until the ring
// has come round. The core writes the frames, as the kernel does when it copies.
class ModelRing {
 public:
  static constexpr unsigned kWaiting = 2048;  // as in net_af_xdp's fill ring

  ModelRing(rte_mempool* pool, const Flow& flow) : pool_(pool), frame_(clash_frame(flow, kFrameBytes)) {
    if (rte_pktmbuf_alloc_bulk(pool, ring_, kWaiting) != 0) throw Error("the pool cannot fill the ring");
  }

  void load(size_t packets, unsigned burst) {
    packets_left_ = packets;
    burst_ = burst;
  }

  bool receive(Burst& burst) noexcept {
    if (packets_left_ == 0) return false;
    rte_mbuf** const next = &ring_[(packets_left_ -= burst_) % kWaiting];
    std::copy_n(next, burst_, burst.buffer);
    if (rte_pktmbuf_alloc_bulk(pool_, next, burst_) != 0) return false;
    burst.size = burst_;
    for (unsigned i = 0; i < burst.size; ++i) {
      auto* const buffer = static_cast<rte_mbuf*>(burst.buffer[i]);
      buffer->data_off = kDataOffset;
      buffer->pkt_len = buffer->data_len = kFrameBytes;
      std::memcpy(rte_pktmbuf_mtod(buffer, void*), frame_.data(), kFrameBytes);
    }
    for (unsigned i = 0; i < burst.size; ++i) {
      auto* const buffer = static_cast<rte_mbuf*>(burst.buffer[i]);
      burst.set_frame(i, rte_pktmbuf_mtod(buffer, uint8_t*), buffer->data_len, buffer->pkt_len);
    }
    return true;
  }

  void dispatch(Burst& burst) noexcept { rte_mempool_put_bulk(pool_, burst.buffer, burst.size); }

 private:
  static constexpr unsigned kFrameBytes = 64;
  static constexpr unsigned kDataOffset = RTE_PKTMBUF_HEADROOM + 256;  // with XDP's

  rte_mempool* const pool_;
  const Bytes frame_;
  rte_mbuf* ring_[kWaiting] = {};
  size_t packets_left_ = 0;
  unsigned burst_ = kMaxBurst;
};

// Without NO_IOVA_CONTIG, DPDK would give each buffer a page of its own wherever pages are small.
rte_mempool* make_usual_pool(size_t buffers) {
  rte_mempool* const pool = rte_mempool_create_empty(
      "usual", buffers, sizeof(rte_mbuf) + RTE_MBUF_DEFAULT_BUF_SIZE, RTE_MEMPOOL_CACHE_MAX_SIZE,
      sizeof(rte_pktmbuf_pool_private), SOCKET_ID_ANY, RTE_MEMPOOL_F_NO_IOVA_CONTIG);
  if (pool == nullptr || rte_mempool_set_ops_byname(pool, "stack", nullptr) != 0)
    throw Error("cannot make a pool; is DPDK's stack mempool driver installed?");
  rte_pktmbuf_pool_init(pool, nullptr);
  if (rte_mempool_populate_default(pool) < 0) throw Error("there is no memory for a pool");
  rte_mempool_obj_iter(pool, rte_pktmbuf_init, nullptr);
  return pool;
}

class LayoutTrials {
 public:
  LayoutTrials(unsigned rounds, Figures& figures) : rounds_(rounds), figures_(figures) {
    install(policy_,
            parse_config(clash_rule_file("flower", flows_, "{name: in, device: net_null0}"), "b.yaml"));
  }

  void compare(const std::string& name, PoolOptions options, bool has_targets) {
    options.buffers = kBuffers;
    const BufferPool pool(options);
    ModelRing own(pool.get(), flows_[0]);
    std::vector<double> rates, shares, gains;
    for (unsigned round = 0; round < rounds_; ++round) {
      const double usual = take_turn(usual_, kMaxBurst);
      rates.push_back(take_turn(own, kMaxBurst));
      shares.push_back(rates.back() / usual);
      gains.push_back(rates.back() / take_turn(own, kMaxBurst / 2));
    }
    policy_.for_each_rule(0, [&](const RuleInfo& rule) {
      if (rule.traffic.packets != sent_)
        throw Error(fmt::format("the rule counted {} packets of {}", rule.traffic.packets, sent_));
    });
    const auto target = [&](double least) { return has_targets ? std::optional(least) : std::nullopt; };
    figures_.begin(name, 1);
    figures_.add({"mpps", "Mpps", median(rates), 1});
    figures_.add({"ratio", "of DPDK's usual stride", median(shares), 2, target(0.9)});
    figures_.add({"burst_gain", "times its rate with bursts of 32", median(gains), 2, target(1)});
  }

 private:
  static constexpr size_t kBuffers = 4096;
  static constexpr size_t kWarmPackets = 4 * ModelRing::kWaiting;
  static constexpr size_t kTimedPackets = 32 * ModelRing::kWaiting;

  double take_turn(ModelRing& ring, unsigned burst) {
    ring.load(kWarmPackets, burst);
    worker_.run(ring, *burst_);
    ring.load(kTimedPackets, burst);
    const Stopwatch watch;
    worker_.run(ring, *burst_);
    sent_ += kWarmPackets + kTimedPackets;
    return kTimedPackets / watch.seconds() / 1e6;
  }

  unsigned rounds_;
  Figures& figures_;
  const std::vector<Flow> flows_ = scattered_flows(1);
  ModelRing usual_{make_usual_pool(kBuffers), flows_[0]};
  Policy policy_{{.ports = {"in"}}};
  Worker worker_{policy_, 0};
  std::unique_ptr<Burst> burst_ = std::make_unique<Burst>();
  uint64_t sent_ = 0;
};

}  // namespace

int run_buffers(int argc, char** argv) {
  namespace po = boost::program_options;
  unsigned rounds = 101;
  bool no_huge = false;
  bool json = false;
  po::options_description options("Usage: weir-bench buffers [OPTIONS]");
  auto add = options.add_options();
  add("rounds", po::value(&rounds)->default_value(rounds), "turns for each layout");
  add("no-huge", po::bool_switch(&no_huge), "do without reserved huge pages");
  add("json", po::bool_switch(&json), "print JSON");
  if (!parse_options(argc, argv, options)) return 0;
  if (rounds == 0) throw InputError("weir-bench: --rounds takes 1 or more");

  const HugePages pages(size_t{128} << 20, !no_huge);
  pin_to_core(1);
  pages.start_eal();
  Figures figures(json ? stderr : stdout);
  LayoutTrials trials(rounds, figures);
  const BufferLayout usual = BufferLayout::for_mtu();
  trials.compare("zero-copy, and devices", {.for_zero_copy = true}, true);
  trials.compare("zero-copy on mlx5", {.layout = BufferLayout::for_mtu(1500, 3072), .for_zero_copy = true},
                 true);
  trials.compare("copy mode, or an MTU above 3,046", {.layout = {}}, false);
  trials.compare("behind an IOMMU", {.layout = usual.unpacked()}, false);
  trials.compare("behind an IOMMU, with an MTU above 3,046", {.layout = BufferLayout().unpacked()}, false);
  if (!pages.available()) trials.compare("on small pages", {.for_zero_copy = true, .for_dma = true}, false);
  if (json) fmt::print("{}", figures.json());
  return 0;
}

}  // namespace weir::bench
