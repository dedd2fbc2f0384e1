#include "bench/lookup/engine_lookup.h"

#include "bench/measure.h"

namespace weir::bench {

void write_key(const Header& header, bool ipv6, uint32_t* key, size_t stride) {
  key[kWordTag * stride] = header.protocol | tag::kIp | (ipv6 ? tag::kIpv6 : 0) | tag::kPorts;
  key[kWordPorts * stride] = header.src_port << 16 | header.dst_port;
  for (unsigned part = 0; part < (ipv6 ? 4 : 1); ++part) {
    key[(kWordSrc0 + 2 * part) * stride] = ipv6 ? widen_address(header.src)[part] : header.src;
    key[(kWordDst0 + 2 * part) * stride] = ipv6 ? widen_address(header.dst)[part] : header.dst;
  }
}

EngineLookup::EngineLookup(std::span<const ClassBenchRule> rules, std::span<const Header> trace, bool ipv6)
    : matches_(rules.size()), ipv6_(ipv6), words_((ipv6 ? kWordDst3 : kWordDst0) + 1) {
  load(trace);
  std::vector<StageRule> added;
  for (RuleId id = 0; id < rules.size(); ++id) {
    matches_[id] = five_tuple_match(rules[id], ipv6);
    added.push_back(*by_id(id));
  }

  const size_t before = resident_bytes();
  const Stopwatch watch;
  stage_ = flower_type().create({});
  // Not admitted first: that compiles nothing for a five-tuple, and would refuse ClassBench's ICMP with
  // ports.
  classifier_ = stage_->prepare({1, {}, added, *this});
  stage_->commit();
  build_seconds = watch.seconds();
  table_bytes = std::max(resident_bytes(), before) - before;
}

void EngineLookup::load(std::span<const Header> trace) {
  keys_.resize(trace.size() * words_);
  for (size_t i = 0; i < trace.size(); ++i)
    write_key(trace[i], ipv6_, &keys_[i / kMaxBurst * kMaxBurst * words_ + i % kMaxBurst], kMaxBurst);
}

void EngineLookup::run(std::span<uint32_t> answers) {
  Matches found;
  burst_->size = kMaxBurst;
  for (size_t first = 0; first < answers.size(); first += kMaxBurst) {
    std::memcpy(burst_->key.word, &keys_[first * words_], sizeof burst_->key.word[0] * words_);
    classifier_->classify(*burst_, burst_->all(), found);
    std::memcpy(&answers[first], found.rule, sizeof found.rule);
  }
}

}  // namespace weir::bench
