// Random frames and matches, and the slow, obvious answer to whether they meet.
#pragma once

#include <optional>
#include <random>
#include <string>
#include <vector>

#include "weir/packet/burst.h"
#include "weir/packet/match.h"

namespace weir::test {

inline const std::vector<std::string> kSamplePorts = {"wan", "lan"};

struct FieldReading {
  FieldValue value = 0;
  bool ipv6 = false;
};

// A frame as the user-space parser sees it.
struct Sample {
  Sample(Bytes bytes, PortIndex port);

  bool meets(ByteView match) const;

  Bytes frame;
  bool malformed = false;
  std::optional<FieldReading> fields[kFieldCount];
};

// Of every protocol, with tags, options, extension headers and fragments; some are damaged, cut or padded.
Bytes random_frame(std::mt19937& random);

// A term of any form on a field that `sample` has, which it meets or only just misses.
Term term_near(const Sample& sample, Field field, std::mt19937& random);

}  // namespace weir::test
