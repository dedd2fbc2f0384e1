#include "weir/cls/bpf/object_program.h"

namespace weir::bpf {
namespace {

Region region_of_map(size_t index) {
  return static_cast<Region>(static_cast<size_t>(Region::FirstMap) + index);
}

}  // namespace

ObjectProgram::ObjectProgram(const ObjectFile& object)
    : code_(compile_ebpf(object.code)), constants_(object.constants) {
  for (const MapDefinition& definition : object.maps) maps_.emplace_back(definition);
}

ObjectProgram::Runner::Runner(const ObjectProgram& program, bool trial) noexcept
    : program_(program), trial_(trial) {
  set_region(Region::Stack, machine_.stack, kStackBytes, true);
  set_region(Region::Metadata, &metadata_, sizeof metadata_, false);
  set_region(Region::Constants, program.constants_.data(), program.constants_.size(), false);
  machine_.registers[R10] = address_in(Region::Stack, kStackBytes);
  if (trial) {
    std::memset(trial_values_, 0, sizeof trial_values_);
    set_region(Region::TrialValues, trial_values_, sizeof trial_values_, true);
    return;
  }
  size_t index = 0;
  for (const NamedMap& named : program.maps_) {
    const Map& map = named.map();
    set_region(region_of_map(index++), map.values(), map.value_offset(map.shape().capacity), true);
  }
}

void ObjectProgram::Runner::set_region(Region region, const void* origin, size_t size,
                                       bool writable) noexcept {
  const auto bytes = static_cast<uint32_t>(size);
  machine_.regions[static_cast<unsigned>(region)] = {origin, bytes, writable ? bytes : 0};
}

uint32_t ObjectProgram::Runner::run(const weir_packet& packet) noexcept {
  set_region(Region::Frame, packet.data, packet.length, false);
  metadata_ = packet;
  metadata_.data = reinterpret_cast<const uint8_t*>(address_in(Region::Frame, 0));
  machine_.registers[R1] = address_in(Region::Metadata, 0);

  const CompiledEbpf& code = program_.code_;
  unsigned turns = 0;
  for (uint32_t pc = 0;;) {
    machine_.resume_at = pc;
    const uint64_t returned = code.pieces[code.piece_of[pc]](&machine_);
    const auto step = static_cast<Step>(returned >> 16);
    pc = returned & 0xffff;
    if (step == Step::Exit) return static_cast<uint32_t>(machine_.registers[R0]);
    if (step == Step::Fault || (step == Step::JumpBack && ++turns > kMaxEbpfTurns)) return WEIR_ABORTED;
    // Calling helpers from here also keeps them off the JIT's stack, which it does not align.
    if (step > Step::FirstHelper &&
        !call_helper(static_cast<unsigned>(step) - static_cast<unsigned>(Step::FirstHelper)))
      return WEIR_ABORTED;
  }
}

const void* ObjectProgram::Runner::readable(uint64_t address, uint32_t size) const noexcept {
  const Machine::Bounds& region = machine_.regions[(address >> 32) % kRegions];
  const uint64_t offset = address & UINT32_MAX;
  return offset + size <= region.readable ? static_cast<const uint8_t*>(region.origin) + offset : nullptr;
}

// False for a fault.
bool ObjectProgram::Runner::call_helper(unsigned helper) noexcept {
  uint64_t* const registers = machine_.registers;
  const uint64_t index = registers[R1] - address_in(Region::MapNames, 0);
  if (index >= program_.maps_.size()) return false;
  Map& map = program_.maps_[index].map();
  const void* const key = readable(registers[R2], map.shape().key_size);
  if (key == nullptr) return false;

  if (helper == WEIR_CALL_LOOKUP) {
    registers[R0] = look_up(map, index, map.find(key));
  } else if (helper == WEIR_CALL_DELETE) {
    registers[R0] = int64_t{trial_ ? map.foresee_update(key, WEIR_IF_PRESENT) : map.erase(key)};
  } else {
    const void* const value = readable(registers[R3], map.shape().value_size);
    const uint64_t mode = registers[R4];
    if (value == nullptr || mode > WEIR_IF_PRESENT) return false;
    registers[R0] = int64_t{trial_ ? map.foresee_update(key, mode) : map.update(key, value, mode)};
  }
  return true;
}

uint64_t ObjectProgram::Runner::look_up(const Map& map, size_t index, Map::Entry entry) noexcept {
  if (entry == Map::kNone) return 0;
  if (!trial_) return address_in(region_of_map(index), map.value_offset(entry));
  const unsigned copy = trial_lookups_++ % kTrialValues;
  map.read_value(entry, trial_values_[copy]);
  return address_in(Region::TrialValues, copy * kMaxValueBytes);
}

}  // namespace weir::bpf
