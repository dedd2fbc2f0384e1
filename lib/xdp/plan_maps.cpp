#include "weir/xdp/plan_maps.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "weir/base/error.h"
#include "weir/xdp/exemptions.h"
#include "weir/xdp/kernel_clock.h"
#include "weir/xdp/match_compiler.h"
#include "weir/xdp/plan_patcher.h"

namespace weir {
namespace {

constexpr size_t kMostCounterBytes = size_t{256} << 20;
// A flood could fill the ring as fast as it is read.
constexpr size_t kSamplesAtOnce = 4096;
// With more, so many packets would be exempted by chance that it is not worth a commit's time.
constexpr size_t kMostExemptions = (size_t{1} << WEIR_EXEMPTION_BITS) / 16;

unsigned possible_cpus() {
  const int cpus = libbpf_num_possible_cpus();
  if (cpus <= 0) throw Error("cannot read /sys/devices/system/cpu/possible");
  return cpus;
}

class MappedPlan final : public LoadedPlan {
 public:
  // No packet may be using that side.
  MappedPlan(const PlanImage& image, weir_control& control, unsigned side, std::span<const std::string> ports)
      : first_(control.first_pages[side]),
        log_(control.logs[side]),
        patches_(control.patches),
        ports_(ports),
        pages_("weir_plan", WEIR_PAGE_BYTES, std::max<size_t>(1, (image.size - 1) / WEIR_PAGE_BYTES),
               BPF_F_INNER_MAP),
        spare_(image.spare) {
    log_.start = WEIR_NOT_MET;
    std::memset(first_.bytes, 0, std::min<size_t>(image.size, WEIR_PAGE_BYTES));
    first_.plan = *image.head;
    const size_t copied =
        image.tables.copy(&pages().at<char>(image.tables_at), WEIR_PAGE_BYTES - image.tables_at);
    image.tables.copy(pages_.data(), Bytes::npos, copied);
  }

  Traffic counted_by(uint32_t slot) const noexcept override {
    return sum(head().slots_offset + slot * sizeof(weir_traffic));
  }
  Traffic decided_in(size_t queue_class, size_t group, bool passed) const noexcept override {
    return sum(weir_cell(queue_class + 1, group, passed ? 1 : 0) * sizeof(weir_traffic));
  }
  void sample(uint32_t slot, uint32_t one_in) noexcept override {
    __atomic_store_n(&rule(slot).one_in, one_in, __ATOMIC_RELAXED);
  }
  void divert(uint32_t slot, bool to_workers) noexcept override {
    __atomic_store_n(&rule(slot).action, to_workers ? WEIR_UNKNOWN : WEIR_GO_ON, __ATOMIC_RELAXED);
  }
  void invalidate(PlanRank from) noexcept override {
    __atomic_store_n(&first_.plan.valid_end, from, __ATOMIC_SEQ_CST);
  }
  void add_pending(ByteView match, PlanRank from, bool tightens) override {
    weir_plan& plan = first_.plan;
    const uint32_t count = plan.pending_count;
    if (count == kMostPending) throw Error("too many changes wait for the next plan");
    const size_t first = kFirstPendingTest + count * PlanLimits().tests_in_match;
    const std::span tests(plan.tests, first + PlanLimits().tests_in_match);
    plan.pending[count] = {compile_matches({&match, 1}, ports_, tests, first)[0], from, tightens ? 1U : 0U};
    __atomic_store_n(&plan.pending_count, count + 1, __ATOMIC_SEQ_CST);
  }
  bool log_change(ByteView match, PlanRank from) noexcept override {
    std::optional<uint32_t> start;
    try {
      Bytes ranked(match);
      append_term(ranked, {Field::Mark, Term::Form::Range, false, from, UINT32_MAX});
      if (log_.start != WEIR_MET) start = add_alternative(ranked, ports_, log_.tests, log_.start, log_size_);
    } catch (const std::exception&) {
      start.reset();
    }
    __atomic_store_n(&log_.start, start.value_or(WEIR_MET), __ATOMIC_SEQ_CST);
    return start.has_value();
  }
  void overflow_log() noexcept override { __atomic_store_n(&log_.start, WEIR_MET, __ATOMIC_SEQ_CST); }
  bool patch(std::span<const RankPatch> patches) override {
    if (!std::exchange(takes_patches_, false)) return false;
    PlanPatcher patcher(pages(), spare_);
    if (!std::ranges::all_of(patches, [&](const RankPatch& each) { return patcher.prepare(each); }))
      return false;
    // A packet looks into each group once, so only patches of several could be seen in part.
    const bool has_several =
        std::ranges::adjacent_find(patches, std::not_equal_to(), &RankPatch::group) != patches.end();
    if (has_several) __atomic_fetch_add(&patches_, 1, __ATOMIC_SEQ_CST);
    patcher.publish();
    if (has_several) __atomic_fetch_add(&patches_, 1, __ATOMIC_SEQ_CST);
    takes_patches_ = true;
    return true;
  }
  int fd() const { return pages_.fd(); }

 private:
  const weir_plan& head() const { return first_.plan; }
  PlanPages pages() const { return {first_, pages_.data()}; }
  weir_rule& rule(uint32_t slot) const {
    return pages().at<weir_rule>(head().rules_at + slot * sizeof(weir_rule));
  }

  Traffic sum(size_t offset) const {
    Traffic all;
    for (size_t cpu = 0; cpu < cpus_; ++cpu) {
      const auto* part = &pages().at<weir_traffic>(head().counters_at + cpu * head().bytes_per_cpu + offset);
      all += {__atomic_load_n(&part->packets, __ATOMIC_RELAXED),
              __atomic_load_n(&part->bytes, __ATOMIC_RELAXED)};
    }
    return all;
  }

  weir_page& first_;
  weir_change_log& log_;
  __u64& patches_;
  const std::span<const std::string> ports_;
  MappedArray pages_;
  std::vector<GroupSpare> spare_;
  bool takes_patches_ = true;
  unsigned log_size_ = WEIR_MET + 1;
  const unsigned cpus_ = possible_cpus();
};

UniqueFd make_plan_slots() {
  const MappedArray shape("weir_plan", WEIR_PAGE_BYTES, 1, BPF_F_INNER_MAP);
  return make_map_of_maps("weir_plans", 2, shape.fd());
}

}  // namespace

void PlanMaps::FreeRing::operator()(ring_buffer* ring) const { ring_buffer__free(ring); }

PlanMaps::PlanMaps(std::vector<std::string> ports, std::vector<QueueSet> queues)
    : ports_(std::move(ports)),
      queues_(std::move(queues)),
      control_("weir_control", sizeof(weir_control), 1),
      plans_(make_plan_slots()),
      samples_(bpf_map_create(BPF_MAP_TYPE_RINGBUF, "weir_samples", 0, 0, WEIR_SAMPLE_RING_BYTES, nullptr)),
      stream_(bpf_map_create(BPF_MAP_TYPE_RINGBUF, "weir_stream", 0, 0, WEIR_STREAM_RING_BYTES, nullptr)),
      clock_lag_(kernel_clock_lag()) {
  if (plans_ && samples_) ring_.reset(ring_buffer__new(samples_.get(), on_sample, this, nullptr));
  if (stream_) stream_ring_.reset(ring_buffer__new(stream_.get(), on_stream_sample, this, nullptr));
  if (!ring_ || !stream_ring_) throw_errno("cannot make a BPF map for the XDP program");
  store_switch();
  control().lease_end = UINT64_MAX;
}

std::array<std::pair<const char*, int>, 4> PlanMaps::named() const {
  return {{{".bss", control_.fd()},
           {"weir_plans", plans_.get()},
           {"weir_samples", samples_.get()},
           {"weir_stream", stream_.get()}}};
}

weir_control& PlanMaps::control() const { return *reinterpret_cast<weir_control*>(control_.data()); }

PlanLimits PlanMaps::limits() const {
  PlanLimits limits;
  limits.slots = std::min(limits.slots, kMostCounterBytes / sizeof(weir_traffic) / possible_cpus());
  return limits;
}

std::unique_ptr<LoadedPlan> PlanMaps::load(unsigned side, XdpPlan plan) {
  auto loaded = std::make_unique<MappedPlan>(make_plan_image(std::move(plan), ports_, possible_cpus()),
                                             control(), side, ports_);
  const int fd = loaded->fd();
  if (bpf_map_update_elem(plans_.get(), &side, &fd, BPF_ANY) != 0) throw_errno("cannot load the plan");
  return loaded;
}

// The kernel returns from a change to a map of maps only when no program still reads the old one.
void PlanMaps::unload(unsigned side) {
  if (bpf_map_delete_elem(plans_.get(), &side) != 0 && errno != ENOENT) throw_errno("cannot unload the plan");
}

void PlanMaps::enforce(std::optional<Enforcement> plan) noexcept {
  in_force_ = plan;
  store_switch();
}

void PlanMaps::store_switch() noexcept {
  uint64_t value = WEIR_SWITCH_NO_PLAN;
  if (in_force_) {
    value = in_force_->limit | uint64_t{in_force_->side} << WEIR_SWITCH_SIDE_SHIFT |
            (in_force_->sampling ? WEIR_SWITCH_SAMPLING : 0) |
            (in_force_->has_pending ? WEIR_SWITCH_PENDING : 0) |
            uint64_t{exemption_kinds_[in_force_->side]} << WEIR_SWITCH_EXEMPTIONS_SHIFT;
  }
  __atomic_store_n(&control().the_switch, value, __ATOMIC_SEQ_CST);
}

void PlanMaps::leave_resets(bool to_workers) noexcept {
  // Every commit comes here, and a store would take the switch's cache line from the packets.
  const uint64_t value = to_workers ? 1 : 0;
  if (control().leaves_resets != value) __atomic_store_n(&control().leaves_resets, value, __ATOMIC_SEQ_CST);
}

void PlanMaps::renew_lease(std::chrono::nanoseconds time) noexcept {
  const std::chrono::nanoseconds end =
      std::chrono::steady_clock::now().time_since_epoch() - clock_lag_ + time;
  __atomic_store_n(&control().lease_end, end.count(), __ATOMIC_RELAXED);
}

bool PlanMaps::exempt(unsigned sides, ByteView match) noexcept {
  std::vector<Exemption> exemptions;
  try {
    exemptions = find_exemptions(match);
  } catch (const std::exception&) {
    return false;
  }
  for (const unsigned side : Bits(sides)) {
    exemption_counts_[side] += exemptions.size();
    if (exemption_counts_[side] > kMostExemptions) return false;
    const uint8_t kinds_before = exemption_kinds_[side];
    for (const Exemption& exemption : exemptions) {
      uint8_t* const byte = &control().exemptions[side][exemption.bit / 8];
      __atomic_store_n(byte, *byte | 1U << exemption.bit % 8, __ATOMIC_RELEASE);
      exemption_kinds_[side] |= 1U << exemption.kind;
    }
    if (exemption_kinds_[side] != kinds_before) store_switch();
  }
  return !exemptions.empty();
}

void PlanMaps::forget_exemptions(unsigned side) noexcept {
  exemption_counts_[side] = 0;
  if (std::exchange(exemption_kinds_[side], 0) != 0)
    std::memset(control().exemptions[side], 0, sizeof control().exemptions[side]);
}

int PlanMaps::on_sample(void* self, void* data, size_t /*size*/) {
  PlanMaps& maps = *static_cast<PlanMaps*>(self);
  const auto& sample = *static_cast<const weir_sample*>(data);
  try {
    (*maps.visit_)({sample.side, sample.slot,
                    sample.monitor != 0 ? std::optional(sample.monitor - 1) : std::nullopt, sample.one_in,
                    static_cast<PortIndex>(sample.port), sample.wire_length,
                    std::span(static_cast<const uint8_t*>(data) + sizeof sample, sample.captured)});
  } catch (const std::exception&) {
    __atomic_fetch_add(&maps.control().lost_samples, 1, __ATOMIC_RELAXED);  // libbpf cannot pass it on
  }
  return --maps.samples_left_ == 0 ? -EAGAIN : 0;
}

uint64_t PlanMaps::take_samples(bool all, const std::function<void(const PlanSample&)>& visit) {
  visit_ = &visit;
  samples_left_ = all ? WEIR_SAMPLE_RING_BYTES / WEIR_SHORT_SAMPLE : kSamplesAtOnce;
  ring_buffer__consume(ring_.get());
  return __atomic_exchange_n(&control().lost_samples, 0, __ATOMIC_RELAXED);
}

int PlanMaps::on_stream_sample(void* self, void* data, size_t /*size*/) {
  PlanMaps& maps = *static_cast<PlanMaps*>(self);
  const auto& sample = *static_cast<const weir_stream_sample*>(data);
  (*maps.visit_stream_)(
      {sample.origin != WEIR_FROM_FLOW_TABLE ? std::optional<unsigned>(sample.origin) : std::nullopt,
       sample.slot, sample.weight, std::chrono::nanoseconds(sample.nanoseconds) + maps.clock_lag_,
       sample.port, sample.wire_length, std::span(sample.frame, sample.captured)});
  return --maps.samples_left_ == 0 ? -EAGAIN : 0;
}

uint64_t PlanMaps::take_stream(bool all, const std::function<void(const KernelSample&)>& visit) noexcept {
  visit_stream_ = &visit;
  samples_left_ = all ? WEIR_STREAM_RING_BYTES / sizeof(weir_stream_sample) : 2 * kSamplesAtOnce;
  ring_buffer__consume(stream_ring_.get());
  return __atomic_exchange_n(&control().lost_from_stream, 0, __ATOMIC_RELAXED);
}

void PlanMaps::pace_stream(weir_stream_pace pace) noexcept {
  // Every packet reads this line, and a store takes it from their caches.
  if (pace.period != control().pace.period || pace.top_level != control().pace.top_level)
    __atomic_store(&control().pace, &pace, __ATOMIC_RELAXED);
}

}  // namespace weir
