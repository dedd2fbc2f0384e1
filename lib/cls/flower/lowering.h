// From a flower match to the engine's patterns, for hash tables, and to its products, for bit vectors.
//
// For patterns, lists and address ranges multiply out as far as a budget allows. What is left over, and
// ranges on fields other than the ports, become checks that run on each hit.
//
// A negated field becomes the list of what is left, where that is short: the other ranges of ports, or a few
// flipped bits. Otherwise the pattern asks only that the field be there and its sets' bits clear, and a check
// does the rest.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "weir/cls/engine/product.h"
#include "weir/cls/flower/checks.h"
#include "weir/cls/flower/set_bits.h"
#include "weir/packet/match.h"

namespace weir::flower {

// Reused from rule to rule, so that it seldom allocates. Writer thread only.
class Lowering {
 public:
  explicit Lowering(std::span<const std::string> ports) : ports_(ports) {}

  // Each throws InputError if the match is damaged or names an unknown port.
  Checks admit(RuleId rule, ByteView match);
  void patterns(ByteView match, engine::PatternSink& sink);
  std::vector<engine::Product> products(ByteView match);

  SetBits& set_bits() { return set_bits_; }

 private:
  // The terms of one field.
  struct Group {
    size_t begin;
    size_t end;
    bool expanded;  // into patterns
    bool checked;
    bool negated = false;

    size_t patterns() const { return negated ? 1 : end - begin; }
  };

  std::span<const Term> terms_of(const Group& group) const {
    return std::span(terms_).first(group.end).subspan(group.begin);
  }
  bool read(TermReader& reader, Term& term) const;
  bool as_one_pattern(ByteView match, engine::Pattern& pattern) const;
  void group_terms(ByteView match);
  void add_negated_group(std::span<const Term> terms);
  void expand(size_t group, const engine::Pattern& so_far, engine::PatternSink& sink) const;

  std::span<const std::string> ports_;
  const engine::Pattern blank_;  // copying it is several times as fast as zeroing one
  SetBits set_bits_;
  std::vector<Term> terms_;
  std::vector<Term> negated_;  // of the field that is being read
  std::vector<Group> groups_;
};

}  // namespace weir::flower
