#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <optional>
#include "weir/base/bytes.h"
#include "weir/base/counter.h"
#include "weir/base/node.h"
#include "weir/base/type_map.h"
#include "weir/packet/burst.h"
#include "weir/pipeline/policy_part.h"

namespace weir {

// Why an action dropped a packet.
enum class DropCause : uint8_t {
  Policed,
  NoHeadroom,
  ThirdVlan,
  TtlExpired,
  NotIp,
  CannotRewrite,
  TooBig,
  NotTunnel,
  BadTunnel,
  ConntrackFull,
  NoNatPort,
  NatInvalid,
  Congested,
  NoBackend,
  NoRoute,
  Blackhole,
  Martian,
  OtherHost,
  NoNeighbour,
  BadChecksum,
  Fragment,
  Challenged,
  CookieReset,
  BadFragment,
  NoNatAddress,
  NatFiltered,
  None
};
inline constexpr unsigned kDropCauses = static_cast<unsigned>(DropCause::None);
inline constexpr std::string_view kDropCauseNames[] = {
    "policed",         //
    "no_headroom",     //
    "third_vlan",      //
    "ttl_expired",     //
    "not_ip",          //
    "cannot_rewrite",  //
    "too_big",         //
    "not_tunnel",      //
    "bad_tunnel",      //
    "conntrack_full",  //
    "no_nat_port",     //
    "nat_invalid",     //
    "congested",       //
    "no_backend",      //
    "no_route",        //
    "blackhole",       //
    "martian",         //
    "other_host",      //
    "no_neighbour",    //
    "bad_checksum",    //
    "fragment",        //
    "challenged",      //
    "cookie_reset",    //
    "bad_fragment",    //
    "no_nat_address",  //
    "nat_filtered",    //
};
static_assert(std::size(kDropCauseNames) == kDropCauses);

// The packets that an action refuses. They get no further action, and the verdict Drop. Belongs to one
// worker.
struct Drops {
  PacketMask packets = 0;
  DropCause cause[kMaxBurst];

  void add(unsigned packet, DropCause why) noexcept {
    packets |= PacketMask{1} << packet;
    cause[packet] = why;
  }
};

class Action;
class Answers;
class BurstHook;
class PathMtu;

// What a worker lends to the actions that it runs. Belongs to that worker.
struct ActionRun {
  unsigned worker = 0;
  bool trial = false;              // the packets are only being explained, and must leave no trace
  bool monitor = false;            // the stage only monitors, so a meter must send nothing
  bool follows_fragments = false;  // later fragments of this burst are given their first's transport header
  std::span<BurstHook* const> hooks;  // those that follow this burst
  Drops drops;
  PacketMask settled = 0;  // the action has set their verdict itself, and they get no further action
  PacketMask taken = 0;    // a module sends them itself: they count by their verdict, and the port frees them
  Answers* answers = nullptr;
  PathMtu* path_mtu = nullptr;
  TrafficCounter* copies = nullptr;  // null in a trial
  // Only for a type that joins. If set, each packet has its own action of that type here, to use instead.
  const Action* const* joined = nullptr;
};

// What actions may refer to. It lasts as long as they do.
struct ActionContext {
  std::span<const std::string> ports;
  unsigned workers = 1;
  const TypeMap* settings = nullptr;  // of the rule file being read; null if only a commit can tell
  PolicyParts parts;                  // empty until a commit
};

// The place of `name` in `ports`. Throws InputError if it has none.
PortIndex require_port(std::span<const std::string> ports, std::string_view name);

// Any number of workers use it at once. It must not lock, allocate, throw or log.
class Action {
 public:
  virtual ~Action() = default;

  // It finds the offsets right, and in the key the tag, the addresses and the ports. It keeps them so unless
  // it wraps or unwraps. The other words are stale until the pipeline parses again for a later stage.
  virtual void apply(Burst& burst, PacketMask packets, ActionRun& run) const noexcept = 0;
};

// Has no state, so any thread may use it.
class ActionType {
 public:
  // A stage that only monitors runs only Meters.
  enum class Effect : uint8_t {
    Rewrites,  // changes the frame, and perhaps its length
    Wraps,     // puts a new network header in front, and sets only HeaderOffsets::network
    Unwraps,   // lays bare what the parser has not seen, which may be malformed
    Directs,   // leaves the frame as it is
    Rejects,   // answers, and leaves the frame as it is; it is written as a verdict (see Treatment::rejects)
    Routes,    // chooses the way out, and rewrites the link header for it; it too is written as a verdict
    Meters,    // changes only its own state, which each rule has for itself; `explain` leaves it out
    GoesOn,    // has the stage look for a further rule (see worker_go_on.cpp), and has no Action
    Marks      // means something to the pipeline, and has no Action
  };

  // Whether XDP's flow table may take the action's place. It must then give all the packets of a flow the
  // same addresses, tags, TOS, TTL and ports, and do nothing else that a packet of an established flow could
  // show.
  enum class Offloadable : uint8_t {
    No,
    UnlessTracked,  // a tracker would take the changed packet for another connection's
    Yes
  };

  virtual ~ActionType() = default;
  virtual std::string_view name() const = 0;
  virtual Effect effect() const { return Effect::Rewrites; }
  virtual Offloadable offloadable(ByteView /*argument*/) const { return Offloadable::No; }
  virtual bool needs_connections() const { return false; }
  // For a meter: what `explain` takes for granted in its place.
  virtual std::string_view assumption() const { return {}; }
  // N if it offers one in N of its packets to captures, and otherwise 0.
  virtual uint32_t sample_rate(ByteView /*argument*/) const { return 0; }
  // If it GoesOn: what `mark` reads in the next look, which is above 0.
  virtual uint32_t go_on_place(ByteView /*argument*/) const { return 0; }

  // Whether one call can serve the packets of many rules, whose cache misses then overlap.
  virtual bool joins() const { return false; }

  // Encodes the argument of `{name: argument}`. For a bare name it is an Empty node. Throws InputError.
  virtual Bytes parse(const Node& argument) const = 0;

  // The argument in YAML flow style; empty for a bare name.
  virtual std::string print(ByteView argument) const = 0;

  // Throws InputError, at its place, if an argument that parses names what the context lacks.
  virtual void check_names(const Node& /*argument*/, const ActionContext& /*context*/) const {}

  // Something that the argument names, and that its module's settings do not declare.
  struct Missing {
    std::string message;  // such as "there is no service 'web'"
    std::string use;      // such as "balances to the service 'web'"
  };
  virtual std::optional<Missing> find_missing(ByteView /*argument*/, const TypeMap& /*settings*/) const {
    return std::nullopt;
  }

  // Throws InputError if the argument names what is not there.
  virtual std::unique_ptr<Action> create(ByteView argument, const ActionContext& context) const = 0;
};

}  // namespace weir
