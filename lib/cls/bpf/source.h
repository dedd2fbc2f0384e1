#pragma once

#include "weir/base/bytes.h"
#include "weir/cls/bpf/classic.h"

namespace weir::bpf {

// A rule's match, decoded. It holds the program itself and not only its name, so that a changed file is a
// changed rule. The views point into the encoding.
struct Source {
  enum class Kind : uint8_t { Filter = 1, Bytecode, NetworkBytecode, Object };

  Kind kind = Kind::Filter;
  std::string_view text;      // a filter's expression, or an object's file name
  ByteView code;              // classic instructions, or the object file
  std::string_view function;  // of an object; may be empty
  ByteView entries;           // that an object's maps start with

  // Throws InputError.
  static Source decode(ByteView match);
  void encode(Bytes& match) const;

  // Throws InputError unless `code` is a safe classic program.
  ClassicProgram classic() const;
};

}  // namespace weir::bpf
