// The rule file's `detect`. Plain values, for any thread.
#pragma once

#include <algorithm>

#include "weir/base/node.h"
#include "weir/config/config.h"
#include "weir/modules/detect/prefix.h"

namespace weir::detect {

// Estimated from samples.
struct Volume {
  double packets = 0;
  double bytes = 0;
  size_t samples = 0;

  Volume& operator+=(const Volume& other) {
    packets += other.packets;
    bytes += other.bytes;
    samples += other.samples;
    return *this;
  }
};

struct Threshold {
  uint64_t pps = 0;  // either may be 0 for none
  uint64_t bps = 0;

  // How many times the threshold this is. The detector states its own limits in that unit.
  double load(const Volume& volume, double seconds) const {
    return std::max(pps != 0 ? volume.packets / static_cast<double>(pps) : 0,
                    bps != 0 ? 8 * volume.bytes / static_cast<double>(bps) : 0) /
           seconds;
  }
  bool operator==(const Threshold&) const = default;
};

struct DetectorSpec {
  std::string name;
  PrefixList protect;
  Threshold above;
  std::string mitigate;             // empty for none
  std::vector<std::string> notify;  // likewise
  bool operator==(const DetectorSpec&) const = default;
};

struct Settings {
  std::vector<DetectorSpec> detectors;
  bool operator==(const Settings&) const = default;
};

// Both throw InputError at the place of a mistake. The second comes once the stages have been read.
Settings parse_settings(const Node& section);
void check_settings(const Node& section, Config& config);

std::string print_settings(const Settings& settings);

}  // namespace weir::detect
