#pragma once

#include <cstring>

namespace weir {

// One of libbpf's option structures. libbpf refuses it unless the padding at its end is zero too, which an
// initialiser does not promise.
template <class Options>
struct BpfOptions : Options {
  BpfOptions() : Options() {
    std::memset(static_cast<void*>(this), 0, sizeof(Options));
    this->sz = sizeof(Options);
  }
};

}  // namespace weir
