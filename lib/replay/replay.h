#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "weir/config/config.h"
#include "weir/pipeline/policy.h"

namespace weir {

struct ReplayOptions {
  std::string in_port;  // empty for the first
  uint16_t queue = 0;
  std::filesystem::path trace;  // a file for a JSON line a packet; empty for none
  std::filesystem::path out;    // a directory for the frames as they leave; empty for none
  // Called every few thousand packets. `share` of the capture has been read, or 0 if its size is not known.
  std::function<void(uint64_t packets, double share)> progress;
};

struct ReplayResult {
  Traffic host;              // passed before any stage, so the policy has not counted it
  uint64_t cut_headers = 0;  // malformed packets that the capture's snap length had cut short
  std::string damage;        // why the capture could not be read to its end; empty if it was
};

// Runs a capture through `policy`, which holds `config`, as its worker 0. Throws InputError if it cannot
// start, and Error if an output cannot be written.
ReplayResult replay(Policy& policy, const Config& config, const std::filesystem::path& capture,
                    const ReplayOptions& options);

}  // namespace weir
