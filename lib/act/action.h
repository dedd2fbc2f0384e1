#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "weir/base/bytes.h"
#include "weir/base/node.h"
#include "weir/packet/burst.h"

namespace weir {

// Why an action dropped a packet.
enum class DropCause : uint8_t { Policed, NoHeadroom, ThirdVlan, None };
inline constexpr unsigned kDropCauses = static_cast<unsigned>(DropCause::None);
inline constexpr std::string_view kDropCauseNames[kDropCauses] = {"policed", "no_headroom", "third_vlan"};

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

// Any number of workers use it at once. It must not lock, allocate, throw or log.
class Action {
 public:
  virtual ~Action() = default;

  // Keeps the frames' offsets right. The pipeline parses changed frames again before a later stage looks.
  virtual void apply(Burst& burst, PacketMask packets, Drops& drops) const noexcept = 0;
};

// Has no state, so any thread may use it.
class ActionType {
 public:
  enum class Effect : uint8_t {
    Rewrites,  // changes the frame, and perhaps its length; a stage that only monitors leaves it out
    Meters,    // changes only its own state, which each rule has for itself; `explain` leaves it out
    Marks      // means something to the pipeline, and has no Action
  };

  virtual ~ActionType() = default;
  virtual std::string_view name() const = 0;
  virtual Effect effect() const { return Effect::Rewrites; }

  // Encodes the argument of `{name: argument}`. For a bare name it is an Empty node. Throws InputError.
  virtual Bytes parse(const Node& argument) const = 0;

  // The argument in YAML flow style; empty for a bare name.
  virtual std::string print(ByteView argument) const = 0;

  virtual std::unique_ptr<Action> create(ByteView argument) const = 0;
};

// Null if there is no such action.
const ActionType* find_action_type(std::string_view name);
std::vector<std::string_view> action_type_names();

}  // namespace weir
