#include "weir/control/state/format.h"

#include <cstddef>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "weir/client/wire.h"

namespace weir::state {

WallTime wall_time() {
  return std::chrono::duration_cast<WallTime>(std::chrono::system_clock::now().time_since_epoch());
}

Bytes file_header() {
  char version[sizeof kFormatVersion];
  wire::put(version, kFormatVersion);
  return Bytes(kMagic).append(version, sizeof version);
}

uint64_t checksum(ByteView bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

void seal(Bytes& entry) {
  wire::put(&entry[offsetof(EntryHeader, size)], uint64_t{entry.size() - sizeof(EntryHeader)});
  wire::put(entry.data(), checksum(ByteView(entry).substr(offsetof(EntryHeader, size))));
}

}  // namespace weir::state
