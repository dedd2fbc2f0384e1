#pragma once

#include <array>
#include <bit>

#include "weir/cls/stage.h"

namespace weir::engine {

// What the engine can test: a value under a mask for each word of a key. The engine gives the words no
// meaning, but two are special, and cost nothing to test: kWordTag has only 16 bits, and each half of
// kWordPorts can be held to a range. Rules that use no words but these, kWordSrc0 and kWordDst0 are the
// fastest.
struct Pattern {
  KeyMask value{};
  KeyMask mask{};  // for kWordPorts, also the leading bits that the ranges fix
  uint32_t low = 0;
  uint32_t high = 0xffffffff;
  WordSet columns = 0;   // the words that need a column in the leaf
  bool partial = false;  // the rule asks for more, so a Verifier must confirm each hit
  // It stands in for the rule's lists or ranges in a hash table. Bit vectors take EngineStage::products
  // instead.
  bool stands_in = false;

  // Each narrows the pattern, and returns false if that leaves nothing that could match.
  bool require(KeyWord word, uint32_t wanted, uint32_t under) {
    if (!fix(word, wanted, under)) return false;
    if (word != kWordTag && under != 0) columns |= 1U << word;
    return true;
  }
  // At most once for each half of kWordPorts; `shift` is 16 or 0.
  bool require_range(unsigned shift, uint16_t from, uint16_t to) {
    low |= uint32_t{from} << shift;
    high &= ~(uint32_t{static_cast<uint16_t>(~to)} << shift);
    const uint32_t shared = 0xffffU << std::bit_width(static_cast<uint32_t>(from ^ to)) & 0xffff;
    return fix(kWordPorts, uint32_t{from} << shift, shared << shift);
  }

  void add_bits_read(KeyMask& bits) const {
    for (unsigned word = 0; word < kKeyWords; ++word) bits[word] |= mask[word];
    // A range that is not the whole of its half may hang on any bit of it.
    const uint32_t bounded = low | ~high;
    bits[kWordPorts] |= (bounded >> 16 != 0 ? 0xffff0000 : 0) | ((bounded & 0xffff) != 0 ? 0xffff : 0);
  }

 private:
  bool fix(KeyWord word, uint32_t wanted, uint32_t under) {
    if (((value[word] ^ wanted) & mask[word] & under) != 0) return false;
    value[word] |= wanted & under;
    mask[word] |= under;
    return true;
  }
};

// A rule matches if any of its patterns does.
class PatternSink {
 public:
  virtual ~PatternSink() = default;
  virtual void add(const Pattern& pattern) = 0;
};

// One pattern of one rule.
struct Entry {
  Entry(const Pattern& of_rule, const StageRule& its_rule) : pattern(of_rule), rule(its_rule) {}

  Pattern pattern;
  StageRule rule;
};

// Confirms hits on partial patterns. It may be asked about rules that do not win in the end.
class Verifier {
 public:
  virtual ~Verifier() = default;
  virtual bool holds(RuleId rule, unsigned packet) noexcept = 0;
  // What the engine calls, for a verifier that also needs the order that the rule has in this version.
  virtual bool holds_in_order(RuleId rule, Order /*order*/, unsigned packet) noexcept {
    return holds(rule, packet);
  }
};

}  // namespace weir::engine
