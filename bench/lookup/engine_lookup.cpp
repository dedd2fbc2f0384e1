#include "bench/lookup/engine_lookup.h"

#include "bench/measure.h"
#include "weir/cls/engine/view.h"

namespace weir::bench {
namespace {

// As the parser would, with `stride` between one word of the key and the next.
void write_key(const Header& header, bool ipv6, uint32_t* key, size_t stride) {
  key[kWordTag * stride] = header.protocol | tag::kIp | (ipv6 ? tag::kIpv6 : 0) | tag::kPorts;
  key[kWordPorts * stride] = header.src_port << 16 | header.dst_port;
  for (unsigned part = 0; part < (ipv6 ? 4 : 1); ++part) {
    key[(kWordSrc0 + 2 * part) * stride] = ipv6 ? widen_address(header.src)[part] : header.src;
    key[(kWordDst0 + 2 * part) * stride] = ipv6 ? widen_address(header.dst)[part] : header.dst;
  }
}

// A five-tuple has no partial patterns.
struct NoChecks final : engine::Verifier {
  bool holds(RuleId /*rule*/, unsigned /*packet*/) noexcept override { return true; }
};

}  // namespace

EngineLookup::EngineLookup(std::span<const ClassBenchRule> rules, bool ipv6)
    : matches_(rules.size()), ipv6_(ipv6), words_((ipv6 ? kWordDst3 : kWordDst0) + 1) {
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

std::vector<size_t> EngineLookup::count_steps(std::span<const Header> headers) const {
  std::vector<size_t> steps(headers.size());
  KeyColumns keys{};
  NoChecks verifier;
  RuleId winners[kMaxBurst];
  for (size_t first = 0; first < headers.size(); first += kMaxBurst) {
    for (unsigned i = 0; i < kMaxBurst; ++i)
      write_key(headers[first + i], ipv6_, reinterpret_cast<uint32_t*>(&keys) + i, kMaxBurst);
    flower_view(*classifier_).lookup({keys, ~PacketMask{0}, verifier, winners, &steps[first]});
  }
  return steps;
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
