#pragma once

#include <deque>

#include "weir/cls/bpf/ebpf_jit.h"
#include "weir/cls/bpf/machine.h"
#include "weir/cls/bpf/map_text.h"

namespace weir::bpf {

// How often a program may jump back for one packet.
inline constexpr unsigned kMaxEbpfTurns = 4096;

// A compiled eBPF program and its maps. Any number of workers may run it at once.
class ObjectProgram {
 public:
  // Throws InputError.
  explicit ObjectProgram(const ObjectFile& object);

  // Writer thread only.
  std::deque<NamedMap>& maps() { return maps_; }

  // Runs the program on packet after packet. Belongs to one worker.
  class Runner {
   public:
    // In a trial the program sees its maps, but its changes to them go nowhere.
    Runner(const ObjectProgram& program, bool trial) noexcept;
    Runner(const Runner&) = delete;
    Runner& operator=(const Runner&) = delete;

    // The program's result, or WEIR_ABORTED after a fault.
    uint32_t run(const weir_packet& packet) noexcept;

   private:
    static constexpr unsigned kTrialValues = 8;

    void set_region(Region region, const void* origin, size_t size, bool writable) noexcept;
    const void* readable(uint64_t address, uint32_t size) const noexcept;
    bool call_helper(unsigned helper) noexcept;
    uint64_t look_up(const Map& map, size_t index, Map::Entry entry) noexcept;

    const ObjectProgram& program_;
    const bool trial_;
    unsigned trial_lookups_ = 0;
    Machine machine_{};
    weir_packet metadata_{};
    alignas(8) uint8_t trial_values_[kTrialValues][kMaxValueBytes];
  };

 private:
  CompiledEbpf code_;
  Bytes constants_;
  std::deque<NamedMap> maps_;
};

}  // namespace weir::bpf
