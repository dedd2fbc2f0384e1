// The journal's format; see docs/internals/journal.md. Every later release must read what this one writes,
// so add numbers and never reuse one. Anything that an older release would misread needs a new version.
#pragma once

#include <chrono>
#include <cstdint>

#include "weir/base/bytes.h"

namespace weir::state {

inline constexpr std::string_view kMagic = "WEIRSTAT";
inline constexpr uint32_t kFormatVersion = 2;  // 1 is the same without applied files and slots of set changes

// An entry is this and `size` bytes of records. It counts whole or not at all.
struct EntryHeader {
  uint64_t checksum = 0;  // of the rest of the header, and the records
  uint64_t size = 0;
  uint64_t time_ms = 0;  // since 1970; times to live count from here
};

// Beside the records of a batch (wire::Tag), which an entry holds as the client sent them. The
// numbers from 144 up belong to modules, sixteen to each; docs/internals/journal.md lists those in use.
enum class Tag : uint8_t {
  Frame = 128,
  Identity = 129,
  Place = 130,
  Gone = 131,
  RuleFile = 132,
  Aside = 133,
  Applied = 134,
  AppliedText = 135,
};

using WallTime = std::chrono::milliseconds;  // since 1970
WallTime wall_time();

Bytes file_header();
uint64_t checksum(ByteView bytes, uint64_t seed = 0);

// Fills in the size and checksum of an entry.
void seal(Bytes& entry);

}  // namespace weir::state
