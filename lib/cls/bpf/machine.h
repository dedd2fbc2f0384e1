// What an eBPF program runs on.
//
// rte_bpf's validator refuses most of what clang writes, and lets some bad accesses through. So a program's
// pointers are not addresses: the upper half names a region, and the lower half is an offset that the
// compiled code checks against the region's size. rte_bpf has no loops either, so a program is compiled in
// pieces that only jump forward. A piece returns a Step, and whoever called it runs the next.
#pragma once

#include <cstddef>
#include <cstdint>

namespace weir::bpf {

inline constexpr unsigned kStackBytes = 512;
inline constexpr unsigned kMaxMaps = 16;
inline constexpr unsigned kRegions = 32;

enum class Region : uint8_t {
  Null,
  Stack,
  Metadata,
  Frame,
  Constants,
  TrialValues,  // copies of what a packet that is only being explained has looked up
  MapNames,     // has no bytes
  FirstMap
};
static_assert(static_cast<unsigned>(Region::FirstMap) + kMaxMaps <= kRegions);

constexpr uint64_t address_in(Region region, uint64_t offset) {
  return (uint64_t{static_cast<uint8_t>(region)} << 32) + offset;
}

// Why a piece returned, in the upper half, and the instruction to go on from in the lower.
enum class Step : uint8_t { Exit, Fault, JumpAhead, JumpBack, FirstHelper };
constexpr uint32_t encode_step(Step step, size_t pc) { return static_cast<uint32_t>(step) << 16 | pc; }

// Belongs to one worker.
struct Machine {
  struct Bounds {
    const void* origin;
    uint32_t readable;
    uint32_t writable;
  };

  Bounds regions[kRegions];
  uint64_t registers[11];
  uint64_t spill;
  uint32_t resume_at;
  alignas(8) uint8_t stack[kStackBytes];
};
static_assert(sizeof(Machine::Bounds) == 16);

}  // namespace weir::bpf
