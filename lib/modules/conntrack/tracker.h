// A worker's part in tracking. While a burst goes through the stages, the table is only read. What the
// packets do to it is done as they leave, for those that were not dropped.
#pragma once

#include <atomic>
#include <span>
#include <utility>

#include "weir/modules/conntrack/host_table.h"
#include "weir/modules/conntrack/mappings.h"
#include "weir/modules/conntrack/nat_range.h"
#include "weir/modules/conntrack/own_addresses.h"
#include "weir/modules/conntrack/reader.h"
#include "weir/modules/conntrack/table.h"
#include "weir/packet/ct_state.h"
#include "weir/pipeline/action.h"

namespace weir::conntrack {

// One packet and one connection. A packet in a tunnel may have several.
struct TrackedPacket {
  enum class Role : uint8_t {
    None,    // untracked or invalid
    First,   // its connection is not in the table
    Member,  // of the connection `handle`
  };

  Reading reading;
  Tuple leaving;     // what its tuple is translated to
  Handle handle;     // for a First, the closed connection that it replaces, if any
  Handle displaced;  // for a First, another's spent connection, whose port it takes
  uint64_t hashed;
  const NatRange* source_range;  // of its `snat`
  Traits traits;
  uint32_t guess;  // of its entry
  Tick now;
  uint8_t packet;
  uint8_t state;          // ct_state, as it was looked up
  PortIndex inside_port;  // if it is turned back, where the mapping's owner is
  Role role;
  bool reply;
  bool committed;
  bool has_dnat;
};

// What a policy knows of the machine that it runs on. Both outlive the policy's versions.
struct Surroundings {
  HostTable* host =
      nullptr;  // with it, the connections that end here untranslated are the kernel's to record
  const OwnAddresses* addresses = nullptr;
  uint64_t port_secret = 0;
};

// Belongs to one worker. A burst takes begin, then parsed, then any of the others, and last finish.
class Tracker {
 public:
  // A trial leaves no trace. Unless `enforced`, a packet goes on even if its connection finds no room.
  Tracker(Table& table, Mappings& mappings, Clock& clock, const std::atomic<bool>& enforced, bool trial)
      : table_(table), mappings_(mappings), clock_(clock), enforced_(enforced), trial_(trial) {}

  void begin(Burst& burst, const Settings& settings, const Surroundings& around = {}) noexcept;
  // After each parse. A packet that has left a tunnel is looked up afresh.
  void parsed(PacketMask packets, PacketMask malformed) noexcept;

  // Sets ct_state where it is not yet set, and translates the destination of all but new packets. Returns
  // those whose keys that may have changed.
  PacketMask look_up(PacketMask packets) noexcept {
    packets &= ~looked_;
    if (packets != 0) look_up_afresh(packets);
    return packets;
  }
  // Sets ct_state until forget_glance, and translates nothing. Both return those whose keys they have
  // changed.
  PacketMask glance(PacketMask packets) noexcept;
  PacketMask forget_glance() noexcept {
    for (const unsigned i : Bits(glanced_)) notes(i) &= ~note::kConnectionState;
    return std::exchange(glanced_, 0);
  }
  // `leaving` if the rule's verdict sends the packets somewhere.
  void before_action(PacketMask packets, ActionType::Effect effect, bool leaving) noexcept;
  // Looks up, and does what is left of the translation, but for masquerading, which waits for the way out.
  void complete(PacketMask packets) noexcept;

  // The actions. `range` must last until finish.
  void translate(PacketMask packets, Side side, const NatRange& range, Drops& drops) noexcept;
  // Those whose destination is an address of that port.
  PacketMask addressed_to(PacketMask packets, PortIndex port) noexcept;
  void commit(PacketMask packets) noexcept;

  // Records and advances the connections of packets that are about to leave. Adds those whose connection
  // cannot be recorded to `drops`, and returns the others.
  PacketMask conclude(PacketMask kept, Drops& drops) noexcept;
  // Once every packet has its verdict: the same for all that are left.
  void finish(Drops& drops) noexcept;

  std::span<const TrackedPacket> tracked_packets() const {
    return {tracked_packets_, count_};
  }  // of the last burst
  const TableCounters& counters() const { return counters_; }

 private:
  static constexpr unsigned kMostTracked = 4 * kMaxBurst;

  void look_up_afresh(PacketMask packets) noexcept;
  uint32_t judge(TrackedPacket& tracked) noexcept;
  uint32_t judge_member(TrackedPacket& tracked, const Table::Hit& hit) noexcept;
  uint32_t judge_stranger(TrackedPacket& tracked) const noexcept;
  uint32_t yield_to_host(TrackedPacket& tracked, const Table::Hit& hit) noexcept;
  void look_up_outermost(PacketMask packets) noexcept;
  void settle_side(PacketMask packets, Side side) noexcept;

  // In tracker_nat.cpp.
  bool start_translation(TrackedPacket& tracked, Side side, const NatRange& range) noexcept;
  void turn_back(TrackedPacket& tracked) noexcept;
  void prefetch_choice(const TrackedPacket& tracked, const NatRange& range) const noexcept;
  bool take_source(TrackedPacket& tracked, const NatRange& range) noexcept;

  // In tracker_ports.cpp.
  bool choose_source(TrackedPacket& tracked, const NatRange& range) noexcept;
  bool choose_mapped(const TrackedPacket& tracked, const NatRange& range, NatChoices& choices,
                     Tuple& choice) noexcept;
  bool choose_shared(TrackedPacket& tracked, const NatRange& range, NatChoices& choices,
                     Tuple& choice) noexcept;
  bool is_hosts_port(const Tuple& leaving, const NatRange& range) const noexcept;
  bool is_free(const TrackedPacket& tracked, const Tuple& leaving, Table::Hit& holder) const noexcept;

  // In tracker_way_out.cpp.
  PacketMask follow_ways_out(PacketMask packets, Drops& drops) noexcept;
  bool keeps_way_out(const TrackedPacket& tracked) noexcept;
  DropCause follow_way_out(TrackedPacket& tracked) noexcept;
  DropCause masquerade(TrackedPacket& tracked, const NatRange& range) noexcept;
  bool is_own(const Tuple& tuple, Side side) const noexcept {
    return around_.addresses != nullptr && around_.addresses->has(address_at(tuple, side));
  }
  // Offline, where nothing can leak.
  bool may_guess_addresses() const noexcept {
    return !around_.addresses->known() && (trial_ || burst_->nanoseconds != nullptr);
  }

  void follow_first_fragments(PacketMask packets) noexcept;
  DropCause record(TrackedPacket& tracked) noexcept;
  Table::Insertion insert(TrackedPacket& tracked) noexcept;
  bool redirect(TrackedPacket& tracked, const Tuple& leaving) noexcept;
  uint32_t& notes(unsigned packet) const noexcept { return burst_->key.word[kWordNotes][packet]; }

  Table& table_;
  Mappings& mappings_;
  Clock& clock_;
  const std::atomic<bool>& enforced_;
  const bool trial_;
  TableCounters counters_;
  // Ranges in which a search for a free port has failed, each mixed with that tick.
  uint64_t crowded_[8] = {};

  // For the burst in hand.
  Burst* burst_ = nullptr;
  const Settings* settings_ = nullptr;
  Surroundings around_;
  Tick now_ = 0;
  PacketMask looked_ = 0;
  PacketMask glanced_ = 0;
  PacketMask present_ = 0;    // have an entry in `current_`, whose headers are still the outermost
  PacketMask wrapped_ = 0;    // since they were looked up
  PacketMask unwrapped_ = 0;  // perhaps, since they were last parsed
  PacketMask later_fragments_ = 0;
  PacketMask concluded_ = 0;
  PacketMask choosing_ = 0;      // have chosen a source, which the table does not know yet
  PacketMask owed_[2] = {};      // by side: still to be translated there
  PacketMask masquerading_ = 0;  // their source waits for the way out
  PacketMask watched_ = 0;       // the way out matters for them: those, and others that NAT has touched
  PacketMask strays_ = 0;        // have a translated connection's tuple, but are not its own
  PacketMask withheld_ = 0;
  PacketMask routed_ = 0;
  uint32_t inside_ports_[kMaxBurst] = {};  // the source ports of those that are choosing, before and after
  uint32_t outside_ports_[kMaxBurst] = {};
  TrackedPacket* current_[kMaxBurst] = {};
  unsigned count_ = 0;
  TrackedPacket tracked_packets_[kMostTracked] = {};
};

}  // namespace weir::conntrack
