#include "weir/modules/balancer/forwarder.h"

#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>

#include "weir/base/prefetch.h"
#include "weir/packet/ether.h"
#include "weir/packet/first_fragment.h"
#include "weir/packet/flow_hash.h"
#include "weir/packet/link_header.h"
#include "weir/pipeline/path_mtu.h"

namespace weir::balance {
namespace {

constexpr uint64_t kMacBits = (uint64_t{1} << 48) - 1;

void store_word(uint8_t* to, uint64_t word) { std::memcpy(to, &word, sizeof word); }

// One burst's way through a service. Belongs to one worker.
class BurstBalancer {
 public:
  // `packet` is any of those that it is to serve.
  [[gnu::always_inline]] BurstBalancer(Service& service, const ServiceTable& table, Burst& burst,
                                       unsigned packet, ActionRun& run)
      : service_(service),
        table_(table),
        flows_(*service.flows),
        burst_(burst),
        run_(run),
        worker_(run.worker),
        mtu_(table_.mtu != 0 ? table_.mtu : flows_.mtu(burst.out_port[packet])) {}

  // In passes, so that the cache misses of one overlap, and none waits behind the stores of the last.
  // `serving(i)` is the balancer of that packet's service; all services share their flow tables.
  template <bool ManyServices, class Serving>
  void balance(PacketMask packets, Serving serving) {
    if (burst_.nanoseconds != nullptr) flows_.set_replayed_time(burst_.nanoseconds[*Bits(packets)]);
    const FlowTime now = flows_.now();
    const AffinityTable& own = flows_.table(worker_);
    const PrivateHash hash = flows_.hash();
    uint64_t hashes[kMaxBurst];
    uint64_t* buckets[kMaxBurst];
    PacketMask odd = 0;
    for (const unsigned i : Bits(packets)) {
      if ((tags(i) & (tag::kPorts | tag::kFragment)) != tag::kPorts) [[unlikely]] {
        odd |= PacketMask{1} << i;
        continue;
      }
      hashes[i] = hash(flow_of(burst_, i));
      prefetch(buckets[i] = own.bucket(hashes[i]));
      prefetch_for_write(burst_.data[i] - 1);  // where the outer header will go
    }
    const Target* targets[kMaxBurst];
    for (const unsigned i : Bits(packets & ~odd))
      targets[i] = serving(i).track(i, buckets[i], hashes[i], now);
    for (const unsigned i : Bits(ManyServices ? packets & ~odd : 0)) {
      if (targets[i] != nullptr) prefetch_for_write(&targets[i]->sent[worker_]);
    }
    const PacketMask clamping = packets & ~odd & run_.path_mtu->clamping();
    for (const unsigned i : Bits(clamping)) serving(i).send(i, targets[i]);
    for (const unsigned i : Bits(packets & ~odd & ~clamping)) {
      if (!serving(i).send_ipv4_in_ipv4(i, targets[i])) serving(i).send(i, targets[i]);
    }
    for (const unsigned i : Bits(odd)) serving(i).send_odd(i);
  }

  // For a fragment or a packet without ports, or in a trial. Nothing if it is refused before any backend is
  // chosen.
  [[gnu::noinline]] std::optional<Choice> send_odd(unsigned i) {
    const bool is_fragment = (tags(i) & tag::kFragment) != 0;
    if ((tags(i) & tag::kIp) == 0 || (is_fragment && table_.drop_fragments)) {
      run_.drops.add(i, is_fragment ? DropCause::Fragment : DropCause::NotIp);
      return std::nullopt;
    }
    FlowKey flow = flow_of(burst_, i);
    const FirstFragment* const first = first_fragment_of(burst_, i);
    if (first != nullptr && first->has(tag::kPorts)) {
      flow.ports = first->ports();
      flow.kind = first->tags & (tag::kProtocol | tag::kIpv6);
    } else if ((tags(i) & tag::kPorts) == 0 || (is_fragment && !run_.follows_fragments)) {
      flow = flow.addresses_alone();
    }
    const auto quoted = quoted_flow(burst_, i);
    auto [target, by] = look_up(service_, table_, quoted.value_or(flow), opens(tcp_flags(i)));
    if ((tags(i) & tag::kPorts) != 0 && by != Choice::By::Addresses && !run_.trial) {
      // A card spreads fragments by their addresses, so the flow may be another worker's. If not, it is this
      // one's.
      const uint64_t hash = flows_.hash()(flow);
      const AffinityTable& own = flows_.table(worker_);
      if (by == Choice::By::Hash || own.peek(hash, flows_.now()).bits != 0)
        target = track(i, own.bucket(hash), hash, flows_.now());
    }
    Choice choice{.service = service_.name, .by = by, .quoted = quoted.has_value()};
    choice.too_big = send(i, target) == DropCause::TooBig;
    if (target != nullptr) {
      choice.backend = target->address;
      choice.local = target->way == Target::Way::Local;
    }
    return choice;
  }

 private:
  uint32_t tags(unsigned i) const { return burst_.key.word[kWordTag][i]; }
  uint32_t tcp_flags(unsigned i) const {
    return (tags(i) & tag::kTcp) != 0 ? burst_.data[i][burst_.offsets[i].transport + 13] : 0;
  }
  static bool opens(uint32_t flags) { return (flags & (TH_SYN | TH_ACK)) == TH_SYN; }
  Service::Counters& counters() const { return service_.counters[worker_]; }

  [[gnu::always_inline]] const Target* track(unsigned i, uint64_t* bucket, uint64_t hash, FlowTime now) {
    const bool is_tcp = (tags(i) & tag::kTcp) != 0;
    uint64_t* place = AffinityTable::find(bucket, hash);
    if (place != nullptr) {
      const FlowEntry entry = AffinityTable::load(place);
      const Target* const target = flows_.target(entry.backend());
      if (entry.bits != 0 && entry.is_live(now) && target != nullptr && target->service == &service_)
          [[likely]] {
        const FlowEntry::State state = next_state(entry.state(), tcp_flags(i));
        if (state != FlowEntry::kEmpty && !(target->draining && opens(tcp_flags(i)))) [[likely]] {
          const FlowEntry renewed = entry.with(state, now + timeout(is_tcp, state));
          if (renewed.bits != entry.bits) AffinityTable::store(place, renewed);
          return target;
        }
      }
    }
    const Target* const target = table_.pick(table_.hash(flow_of(burst_, i)));
    if (target == nullptr) return nullptr;
    if (place == nullptr) place = AffinityTable::vacancy(bucket, hash, now);
    if (place != nullptr) {
      const FlowTime deadline = now + timeout(is_tcp, FlowEntry::kNew);
      AffinityTable::store(place, FlowEntry::make(hash, target->id).with(FlowEntry::kNew, deadline));
    } else {
      counters().untracked.add(1);
    }
    return target;
  }

  // Only the client's packets are seen, and it may go on receiving after its FIN. kEmpty is for a new
  // connection on the ports of one that has closed.
  static FlowEntry::State next_state(FlowEntry::State state, uint32_t flags) {
    if ((flags & (TH_SYN | TH_FIN | TH_RST)) == 0) [[likely]]
      return state == FlowEntry::kClosing ? state : FlowEntry::kEstablished;
    if ((flags & TH_SYN) == 0) return FlowEntry::kClosing;
    return state == FlowEntry::kClosing && opens(flags) ? FlowEntry::kEmpty : state;
  }
  FlowTime timeout(bool is_tcp, FlowEntry::State state) const {
    if (!is_tcp) return table_.udp_timeout;
    return state == FlowEntry::kEstablished ? table_.tcp_timeout : table_.brief_timeout;
  }

  // What send() would do in the commonest case, in five stores. False, with nothing done, in any other.
  [[gnu::always_inline]] bool send_ipv4_in_ipv4(unsigned i, const Target* target) {
    constexpr uint32_t kOuter = 20;
    uint8_t* const frame = burst_.data[i];
    if (target == nullptr || target->way != Target::Way::Ipv4Ipip || load_be16(frame + 12) != ether::kIpv4)
      return false;
    const uint32_t size = load_be16(frame + ether::kHeaderSize + 2) + kOuter;
    if (size > mtu_ || size == kOuter || !burst_.is_whole(i) || burst_.headroom(i) < kOuter) return false;

    const uint64_t own_mac = load_unaligned<uint64_t>(frame) & kMacBits;
    const uint64_t to = target->mac != 0 ? target->mac : load_unaligned<uint64_t>(frame + 4) >> 16;
    const uint32_t varying = frame[ether::kHeaderSize + 1] << 16 | size;  // DSCP, ECN and the length
    const uint64_t first = __builtin_bswap32(0x45000000 | varying);
    const uint64_t addresses = target->addresses;
    const Checksum sum = Checksum(target->outer_sum).add(varying);
    target->sent[worker_].traffic.add(1, burst_.length[i]);

    uint8_t* const out = frame - kOuter;
    burst_.set_frame(i, out, ether::kHeaderSize + size, ether::kHeaderSize + size);
    store_word(out, to | own_mac << 48);
    store_word(out + 8, own_mac >> 16 | uint64_t{0x08} << 32 | first << 48);
    store_word(out + 16, first >> 16 | uint64_t{kIpipHeaderMiddle} << 32);
    sum.store(out + 24);
    store_word(out + 26, addresses);
    return true;
  }

  [[gnu::noinline]] DropCause send(unsigned i, const Target* target) {
    if (target == nullptr) {
      if (!run_.trial) counters().no_backend.add(1);
      table_.pass_without_backend ? settle(i, Verdict::Pass) : run_.drops.add(i, DropCause::NoBackend);
      return DropCause::NoBackend;
    }
    const uint32_t received = burst_.wire_length(i);
    if (const DropCause fault = target->wrapper ? wrap(i, *target->wrapper) : DropCause::None;
        fault != DropCause::None) {
      if (fault != DropCause::TooBig || !answer(i, mtu_ - target->wrapper->overhead()))
        run_.drops.add(i, fault);
      return fault;
    }
    if (target->way == Target::Way::Local) {
      settle(i, Verdict::Pass);
    } else {
      remove_encapsulation(burst_, i);
      uint8_t* const frame = burst_.data[i];
      std::swap_ranges(frame, frame + ether::kMacSize, frame + ether::kMacSize);
      if (target->mac != 0) std::memcpy(frame, &target->mac, ether::kMacSize);
    }
    if (!run_.trial) target->sent[worker_].traffic.add(1, received);
    return DropCause::None;
  }

  DropCause wrap(unsigned i, const TunnelWrapper& wrapper) {
    const HeaderEditor packet(burst_, i);
    const bool fits = packet.ip_size() + wrapper.overhead() <= mtu_;
    const bool may_cut =
        packet.is_ipv6() ? packet.ip_size() <= kLeastIpv6Mtu : (load_be16(packet.network() + 6) & IP_DF) == 0;
    if (!fits && !may_cut) return DropCause::TooBig;
    const DropCause fault = wrapper.wrap(burst_, i, flow_hash(burst_, i));
    if (fault == DropCause::None && (!fits || (run_.path_mtu->clamping() & just_packet(i)) != 0))
      run_.path_mtu->limit(i, mtu_);
    return fault;
  }

  // Turns the packet into the error, from the address that it was sent to.
  bool answer(unsigned i, uint32_t room) {
    const Burst* const made =
        table_.icmp_rate != 0 ? run_.answers->make(i, Complaint::TooBig, room, true) : nullptr;
    if (made == nullptr || made->length[i] > burst_.headroom(i) + burst_.length[i]) return false;
    if (!run_.trial) {
      const uint64_t nanoseconds =
          burst_.nanoseconds != nullptr
              ? burst_.nanoseconds[i]
              : std::chrono::nanoseconds(std::chrono::steady_clock::now() - service_.made).count();
      const Ticks cost = kTicksPerSecond / table_.icmp_rate;
      const Ticks depth = cost * std::max(table_.icmp_rate / 10, 1U);
      if (!service_.icmp_budget.take(nanoseconds * kTicksPerNanosecond, cost, depth)) return false;
      counters().icmp_sent.add(1);
    }
    const uint32_t size = made->length[i];
    burst_.set_frame(i, burst_.data[i] + burst_.length[i] - size, size, made->wire_length(i));
    std::memcpy(burst_.data[i], made->data[i], size);
    settle(i, Verdict::Tx);
    return true;
  }

  void settle(unsigned i, Verdict verdict) {
    burst_.verdict[i] = verdict;
    burst_.out_port[i] = burst_.in_port;
    run_.settled |= PacketMask{1} << i;
  }

  Service& service_;
  const ServiceTable& table_;
  Flows& flows_;
  Burst& burst_;
  ActionRun& run_;
  const unsigned worker_;
  const uint32_t mtu_;
};

class Forwarder final : public Action {
 public:
  Forwarder(std::shared_ptr<Service> service, std::optional<Choice>& trial)
      : service_(std::move(service)), trial_(trial) {}

  void apply(Burst& burst, PacketMask packets, ActionRun& run) const noexcept override {
    if (packets == 0) return;
    if (run.trial) {
      for (const unsigned i : Bits(packets)) {
        Service& service = service_of(run, i);
        trial_ = BurstBalancer(service, table_of(service), burst, i, run).send_odd(i);
      }
    } else if (run.joined != nullptr) {
      balance_each(burst, packets, run);
    } else {
      BurstBalancer only(*service_, table_of(*service_), burst, *Bits(packets), run);
      // Copies stay in registers, where no store to a frame can touch them.
      only.balance<false>(packets, [only](unsigned /*packet*/) { return only; });
    }
  }

 private:
  static const ServiceTable& table_of(const Service& service) {
    return *service.published.load(std::memory_order_acquire);
  }
  Service& service_of(const ActionRun& run, unsigned packet) const {
    return *(run.joined != nullptr ? static_cast<const Forwarder*>(run.joined[packet]) : this)->service_;
  }

  [[gnu::noinline]] void balance_each(Burst& burst, PacketMask packets, ActionRun& run) const {
    Service* services[kMaxBurst];
    const ServiceTable* tables[kMaxBurst];
    for (const unsigned i : Bits(packets)) services[i] = &service_of(run, i);
    for (const unsigned i : Bits(packets)) {
      tables[i] = &table_of(*services[i]);
      prefetch(&services[i]->flows);
      prefetch(&tables[i]->mtu);
    }
    const auto serving = [&](unsigned i) __attribute__((always_inline)) {
      return BurstBalancer(*services[i], *tables[i], burst, i, run);
    };
    serving(*Bits(packets)).balance<true>(packets, serving);
  }

  std::shared_ptr<Service> service_;
  std::optional<Choice>& trial_;
};

}  // namespace

std::unique_ptr<Action> make_forwarder(std::shared_ptr<Service> service, std::optional<Choice>& trial) {
  return std::make_unique<Forwarder>(std::move(service), trial);
}

std::pair<const Target*, Choice::By> look_up(const Service& service, const ServiceTable& table,
                                             const FlowKey& flow, bool opens) noexcept {
  if ((flow.kind & tag::kProtocol) == 0) return {table.pick(table.hash(flow)), Choice::By::Addresses};
  // An ICMP error may come to any worker, and by the rule of another service on the same address.
  const auto [target, state] = service.flows->find_anywhere(flow, service.flows->now());
  if (target != nullptr && !(opens && (state == FlowEntry::kClosing || target->draining)))
    return {target, Choice::By::Affinity};
  return {table.pick(table.hash(flow)), Choice::By::Hash};
}

}  // namespace weir::balance
