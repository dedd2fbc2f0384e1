// A slow, obvious model of flower matching that shares no code with the parser or the engine, and seeded
// random packets and matches to try them on.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <random>
#include <span>
#include <vector>

#include "weir/packet/burst.h"
#include "weir/packet/match.h"

namespace weir::test {

inline const std::vector<std::string> kModelPorts = {"wan", "lan"};

// A frame, and the fields that it was built from.
struct ModelPacket {
  Bytes frame;
  bool ipv6 = false;
  std::array<std::optional<FieldValue>, kFieldCount> fields;

  std::optional<FieldValue>& operator[](Field field) { return fields[static_cast<size_t>(field)]; }
  const std::optional<FieldValue>& operator[](Field field) const {
    return fields[static_cast<size_t>(field)];
  }
};

struct ModelMatch {
  std::vector<Term> terms;  // in field order
  Bytes encoded;

  bool matches(const ModelPacket& packet) const;
};

class FlowerModel {
 public:
  explicit FlowerModel(uint64_t seed) : random_(seed) {}

  // Values come from small pools, so that rules overlap and packets hit them.
  ModelPacket packet(PortIndex in_port = 0);

  // A match that `packet` meets. Each of its fields is named with this chance, and some are negated.
  ModelMatch match_around(const ModelPacket& packet, unsigned field_percent = 35);

  // The same with an exact src_mac and few other fields, so that many of them get a hash table. If it is
  // `astray`, the address is a random one instead.
  ModelMatch keyed_match(const ModelPacket& packet, bool astray = false);

  uint64_t below(uint64_t limit) { return random_() % limit; }
  bool chance(unsigned percent) { return below(100) < percent; }

 private:
  FieldValue value(unsigned bits);
  Term term_around(Field field, bool ipv6, FieldValue around);
  bool add_negation(ModelMatch& match, Field field, const ModelPacket& packet);

  std::mt19937_64 random_;
};

// A burst over the packets' own frames, not yet parsed.
std::unique_ptr<Burst> burst_of(std::span<ModelPacket> packets);

}  // namespace weir::test
