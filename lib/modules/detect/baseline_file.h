// What the detectors have learned, in a file of its own. Any thread may use these.
//
// It is "WEIRBASE", its version as a u32, the XXH3 of the rest, the date in milliseconds, and the detectors.
// Numbers are little-endian.
#pragma once

#include <filesystem>

#include "weir/control/state/format.h"
#include "weir/modules/detect/detector.h"

namespace weir::detect {

Bytes encode_baselines(std::span<const SavedDetector> detectors, state::WallTime now);

// The bytes need not be trusted. Throws InputError if they are damaged, of another version or over a day old.
std::vector<SavedDetector> decode_baselines(ByteView bytes, state::WallTime now);

// Both throw Error. The first gives nothing if there is no file, and the second replaces it in one step.
std::vector<SavedDetector> read_baselines(const std::filesystem::path& file);
void write_baselines(const std::filesystem::path& file, std::span<const SavedDetector> detectors);

}  // namespace weir::detect
