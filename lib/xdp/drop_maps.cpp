#include "weir/xdp/drop_maps.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "weir/base/error.h"
#include "weir/xdp/bpf_options.h"
#include "weir/xdp/drop_image.h"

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

class MappedDrops final : public LoadedDrops {
 public:
  // No packet may be using `first`.
  MappedDrops(const DropImage& image, weir_page& first)
      : first_(first),
        pages_("weir_plan", WEIR_PAGE_BYTES, std::max<size_t>(1, (image.size - 1) / WEIR_PAGE_BYTES),
               BPF_F_INNER_MAP) {
    std::memset(first_.bytes, 0, std::min<size_t>(image.size, WEIR_PAGE_BYTES));
    first_.plan = *image.head;
    const size_t copied = image.tables.copy(at(image.tables_at), WEIR_PAGE_BYTES - image.tables_at);
    image.tables.copy(pages_.data(), Bytes::npos, copied);
  }

  Traffic dropped_by(uint32_t slot) const noexcept override {
    return sum(head().slots_offset + slot * sizeof(weir_traffic));
  }
  Traffic dropped_in(size_t queue_class, size_t group) const noexcept override {
    return sum(((queue_class + 1) * WEIR_MAX_GROUPS + group) * sizeof(weir_traffic));
  }
  void sample(uint32_t slot, uint32_t one_in) noexcept override {
    __atomic_store_n(reinterpret_cast<uint32_t*>(at(head().rates_at + slot * sizeof one_in)), one_in,
                     __ATOMIC_RELAXED);
  }
  int fd() const { return pages_.fd(); }

 private:
  const weir_plan& head() const { return first_.plan; }
  char* at(size_t offset) const {
    return offset < WEIR_PAGE_BYTES ? reinterpret_cast<char*>(first_.bytes) + offset
                                    : pages_.data() + (offset - WEIR_PAGE_BYTES);
  }

  Traffic sum(size_t offset) const {
    Traffic all;
    for (size_t cpu = 0; cpu < cpus_; ++cpu) {
      const auto* part =
          reinterpret_cast<const weir_traffic*>(at(head().counters_at + cpu * head().bytes_per_cpu + offset));
      all += {__atomic_load_n(&part->packets, __ATOMIC_RELAXED),
              __atomic_load_n(&part->bytes, __ATOMIC_RELAXED)};
    }
    return all;
  }

  weir_page& first_;
  MappedArray pages_;
  const unsigned cpus_ = possible_cpus();
};

UniqueFd make_plan_slots() {
  const MappedArray shape("weir_plan", WEIR_PAGE_BYTES, 1, BPF_F_INNER_MAP);
  BpfOptions<bpf_map_create_opts> options;
  options.inner_map_fd = static_cast<uint32_t>(shape.fd());
  return UniqueFd(bpf_map_create(BPF_MAP_TYPE_ARRAY_OF_MAPS, "weir_plans", sizeof(uint32_t), sizeof(uint32_t),
                                 2, &options));
}

}  // namespace

MappedArray::MappedArray(const char* name, size_t value_size, size_t count, uint32_t flags)
    : size_(value_size * count) {
  BpfOptions<bpf_map_create_opts> options;
  options.map_flags = flags | BPF_F_MMAPABLE;
  fd_ = UniqueFd(bpf_map_create(BPF_MAP_TYPE_ARRAY, name, sizeof(uint32_t), value_size, count, &options));
  void* const memory = fd_ ? mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_SHARED, fd(), 0) : MAP_FAILED;
  if (memory == MAP_FAILED) throw_errno("cannot make a BPF map for the XDP program");
  data_ = static_cast<char*>(memory);
}

MappedArray::~MappedArray() { munmap(data_, size_); }

void DropMaps::FreeRing::operator()(ring_buffer* ring) const { ring_buffer__free(ring); }

DropMaps::DropMaps(std::vector<std::string> ports, std::vector<QueueSet> queues)
    : ports_(std::move(ports)),
      queues_(std::move(queues)),
      control_("weir_control", sizeof(weir_control), 1),
      plans_(make_plan_slots()),
      samples_(bpf_map_create(BPF_MAP_TYPE_RINGBUF, "weir_samples", 0, 0, WEIR_SAMPLE_RING_BYTES, nullptr)) {
  if (plans_ && samples_) ring_.reset(ring_buffer__new(samples_.get(), on_sample, this, nullptr));
  if (!ring_) throw_errno("cannot make a BPF map for early drop");
}

std::array<std::pair<const char*, int>, 3> DropMaps::named() const {
  return {{{".bss", control_.fd()}, {"weir_plans", plans_.get()}, {"weir_samples", samples_.get()}}};
}

weir_control& DropMaps::control() const { return *reinterpret_cast<weir_control*>(control_.data()); }

DropLimits DropMaps::limits() const {
  DropLimits limits;
  limits.slots = std::min(limits.slots, kMostCounterBytes / sizeof(weir_traffic) / possible_cpus());
  return limits;
}

std::unique_ptr<LoadedDrops> DropMaps::load(unsigned side, DropPlan plan) {
  auto drops = std::make_unique<MappedDrops>(make_drop_image(std::move(plan), ports_, possible_cpus()),
                                             control().first_pages[side]);
  const int fd = drops->fd();
  if (bpf_map_update_elem(plans_.get(), &side, &fd, BPF_ANY) != 0) throw_errno("cannot load the drop tables");
  return drops;
}

// The kernel returns from a change to a map of maps only when no program still reads the old one.
void DropMaps::unload(unsigned side) {
  if (bpf_map_delete_elem(plans_.get(), &side) != 0 && errno != ENOENT)
    throw_errno("cannot unload the drop tables");
}

void DropMaps::enforce(unsigned side, DropRank limit, bool sampling) noexcept {
  side_ = side;
  limit_ = limit;
  sampling_ = sampling;
  store_switch();
}

void DropMaps::store_switch() noexcept {
  const uint64_t value = limit_ | uint64_t{side_} << WEIR_SWITCH_SIDE_SHIFT |
                         (sampling_ ? WEIR_SWITCH_SAMPLING : 0) |
                         uint64_t{exemption_kinds_[side_]} << WEIR_SWITCH_EXEMPTIONS_SHIFT;
  __atomic_store_n(&control().the_switch, value, __ATOMIC_SEQ_CST);
}

bool DropMaps::exempt_term(unsigned sides, const Term& term) noexcept {
  if (term.form > Term::Form::Range) return false;
  const unsigned spare = 128 - (term.ipv6 ? 128 : 32);
  const FieldValue open = (term.first ^ term.highest()) << spare;
  FieldValue fixed = term.first << spare;
  unsigned kind = 0;
  if (term.field == Field::SrcPort || term.field == Field::DstPort) {
    if (open != 0) return false;
    kind = term.field == Field::SrcPort ? WEIR_EXEMPTION_SRC_PORT : WEIR_EXEMPTION_DST_PORT;
  } else {
    const auto host_bits = [&](unsigned level) {
      return low_bits(128 - weir_exemption_prefix(term.ipv6, level));
    };
    unsigned level = 0;
    while (open > host_bits(level)) {
      if (++level == WEIR_EXEMPTION_LEVELS) return false;
    }
    fixed &= ~host_bits(level);
    kind = (term.field == Field::SrcIp ? WEIR_EXEMPTION_SRC : WEIR_EXEMPTION_DST) + level;
  }
  const uint32_t bit = weir_exemption_bit(kind, fixed >> 64, fixed);
  for (const unsigned side : Bits(sides)) {
    uint8_t* const byte = &control().exemptions[side][bit / 8];
    __atomic_store_n(byte, *byte | 1U << bit % 8, __ATOMIC_RELEASE);
    if ((exemption_kinds_[side] >> kind & 1) != 0) continue;
    exemption_kinds_[side] |= 1U << kind;
    store_switch();
  }
  return true;
}

// One field is enough, if all its alternatives are narrow.
bool DropMaps::exempt(unsigned sides, ByteView match) noexcept {
  for (const unsigned side : Bits(sides)) {
    if (++exemption_counts_[side] > kMostExemptions) return false;
  }
  try {
    TermReader reader(match);
    Term term;
    for (bool more = reader.next(term); more;) {
      const Field field = term.field;
      bool narrow = field == Field::SrcIp || field == Field::DstIp || field == Field::SrcPort ||
                    field == Field::DstPort;
      for (; more && term.field == field; more = reader.next(term))
        narrow = narrow && exempt_term(sides, term);
      if (narrow) return true;
    }
    return false;
  } catch (const std::exception&) {
    return false;
  }
}

void DropMaps::forget_exemptions(unsigned side) noexcept {
  exemption_counts_[side] = 0;
  if (std::exchange(exemption_kinds_[side], 0) != 0)
    std::memset(control().exemptions[side], 0, sizeof control().exemptions[side]);
}

int DropMaps::on_sample(void* self, void* data, size_t /*size*/) {
  DropMaps& maps = *static_cast<DropMaps*>(self);
  const auto& sample = *static_cast<const weir_sample*>(data);
  try {
    (*maps.visit_)({sample.side, sample.slot, sample.one_in, static_cast<PortIndex>(sample.port),
                    sample.wire_length,
                    std::span(static_cast<const uint8_t*>(data) + sizeof sample, sample.captured)});
  } catch (const std::exception&) {
    __atomic_fetch_add(&maps.control().lost_samples, 1, __ATOMIC_RELAXED);  // libbpf cannot pass it on
  }
  return --maps.samples_left_ == 0 ? -EAGAIN : 0;
}

uint64_t DropMaps::take_samples(bool all, const std::function<void(const DropSample&)>& visit) {
  visit_ = &visit;
  samples_left_ = all ? WEIR_SAMPLE_RING_BYTES / WEIR_SHORT_SAMPLE : kSamplesAtOnce;
  ring_buffer__consume(ring_.get());
  return __atomic_exchange_n(&control().lost_samples, 0, __ATOMIC_RELAXED);
}

}  // namespace weir
