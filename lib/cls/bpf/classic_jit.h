#pragma once

#include "weir/cls/bpf/classic.h"
#include "weir/cls/bpf/native_code.h"

namespace weir::bpf {

// What a compiled classic program is called with.
struct ClassicContext {
  const uint8_t* data;
  uint32_t length;
  uint32_t wire_length;
  uint32_t scratch[kScratchWords + 1];  // need not be set
};

// Empty if the program loops, or has too many paths for rte_bpf's validator to walk quickly.
//
// rte_bpf_convert is of no use here: it needs the EAL's heap and an mbuf, indexes some loads by the wrong
// register, and differs from libpcap on long shifts and on offsets that wrap.
NativeCode compile_classic(ClassicView program);

}  // namespace weir::bpf
