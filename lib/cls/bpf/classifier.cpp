#include "weir/cls/bpf/classifier.h"

namespace weir::bpf {
namespace {

class ProgramVerifier final : public engine::Verifier {
 public:
  ProgramVerifier(const ConfirmerTable& confirmers, const Burst& burst)
      : confirmers_(confirmers), burst_(burst) {}

  // A fault counts as a hit, so that it ends the search at its rule's place in the order.
  bool holds(RuleId rule, unsigned packet) noexcept override {
    const ClassicRunner::Result result = run(rule, packet);
    if (result == ClassicRunner::Result::Fault) [[unlikely]]
      faulted_ |= PacketMask{1} << packet;
    return result != ClassicRunner::Result::NoMatch;
  }

  // An earlier rule may have won after all.
  void abort_faults(Matches& found) const noexcept {
    for (const unsigned i : Bits(faulted_)) {
      if (confirmers_[found.rule[i]] == nullptr || run(found.rule[i], i) != ClassicRunner::Result::Fault)
        continue;
      found.decided |= PacketMask{1} << i;
      found.verdict[i] = Verdict::Aborted;
    }
  }

 private:
  ClassicRunner::Result run(RuleId rule, unsigned packet) const noexcept {
    const Confirmer& confirmer = *confirmers_[rule];
    uint32_t start = 0;
    if (confirmer.from_network) {
      if ((burst_.key.word[kWordTag][packet] & tag::kIp) == 0) return ClassicRunner::Result::NoMatch;
      start = burst_.offsets[packet].network;
    }
    return confirmer.runner.run(burst_.data[packet] + start, burst_.length[packet] - start,
                                burst_.wire_length(packet) - start);
  }

  const ConfirmerTable& confirmers_;
  const Burst& burst_;
  PacketMask faulted_ = 0;
};

}  // namespace

void BpfClassifier::classify(const Burst& burst, PacketMask packets, Matches& found) const noexcept {
  KeyColumns keys;
  extract_keys(burst, packets, windows_, keys);
  ProgramVerifier verifier(confirmers_, burst);
  view_.lookup({keys, packets, verifier, found.rule});
  verifier.abort_faults(found);
  objects_.overrule(burst, packets, found);
}

}  // namespace weir::bpf
