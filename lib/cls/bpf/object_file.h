#pragma once

#include <string>
#include <vector>

#include "weir/base/bytes.h"
#include "weir/cls/bpf/assembler.h"
#include "weir/sdk/bpf.h"

namespace weir::bpf {

inline constexpr size_t kMaxObjectBytes = size_t{4} << 20;

struct MapDefinition {
  std::string name;
  weir_map shape;
};

// One program of an ELF file that clang made, linked for the Machine.
struct ObjectFile {
  // `function` may be empty if there is only one. Throws InputError if the file is damaged or the program is
  // refused. Any thread may call it.
  static ObjectFile read(ByteView file, std::string_view function);

  std::vector<Instruction> code;
  Bytes constants;
  std::vector<MapDefinition> maps;
};

}  // namespace weir::bpf
