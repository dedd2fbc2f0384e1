// Plain values of the history of drops.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "weir/base/bytes.h"
#include "weir/base/counter.h"

namespace weir::drops {

using Time = std::chrono::sys_time<std::chrono::milliseconds>;

inline Time time_now() {
  return std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
}

// The section `drops` of the rule file.
struct Settings {
  bool on = true;
  uint64_t max_bytes = 100'000'000;
  std::chrono::milliseconds max_age = std::chrono::days(7);
  bool operator==(const Settings&) const = default;
};

// What dropped a packet. Each part may be empty.
struct Dropper {
  std::string stage;
  std::string rule;
  std::string cause;  // an action's; or "default", "aborted" or "malformed:" and its cause
  auto operator<=>(const Dropper&) const = default;
};

// Thinning relies on the order of the members.
struct DropKey {
  Dropper by;
  Bytes source;  // 4 or 16 bytes, or none without IP
  Bytes destination;
  std::optional<uint8_t> protocol;
  std::optional<uint16_t> destination_port;
  std::optional<uint16_t> source_port;
  std::string in_port;
  bool in_kernel = false;
  auto operator<=>(const DropKey&) const = default;
};

// Packets with one key, within about a second.
struct Record {
  DropKey key;
  Time first;
  Time last;
  Traffic traffic;
  bool sampled = false;  // it also stands for packets that were not looked at, or had other keys
};

struct AddressRange {
  Bytes first;
  Bytes last;
};

// A record must meet all of it.
struct Query {
  std::optional<AddressRange> source;
  std::optional<AddressRange> destination;
  std::string stage;
  std::string rule;
  Time since;
  size_t rows = 100;
};

struct Findings {
  struct Sum {
    Dropper by;
    Time first;
    Time last;
    Traffic traffic;
    bool sampled = false;
  };

  std::vector<Record> latest;  // the oldest first
  std::vector<Sum> sums;       // of all that match, the heaviest first, and as many as `rows`
  uint64_t matched = 0;        // records
  Traffic traffic;
  uint64_t lost_packets = 0;  // since the start, whether they would match or not
};

}  // namespace weir::drops
