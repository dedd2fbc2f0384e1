#pragma once

#include <map>

#include "weir/modules/sampling/sample_stream.h"
#include "weir/packet/address_text.h"

namespace weir::test {

// Sums the stream's weights by lines such as "192.0.2.1 drop STAGE/RULE CAUSE SIZE xdp".
struct StreamLog final : StreamConsumer {
  explicit StreamLog(SampleStream& stream, uint32_t one_in = UINT32_MAX)
      : subscription(stream.subscribe(*this, one_in)) {}

  void take(const StreamSample& sample) override {
    std::string line;
    const auto add = [&](std::string_view word) { line.append(line.empty() ? "" : " ").append(word); };
    if (names_sources)
      add(sample.has(tag::kIpv6) ? print_ipv6(sample.source()) : print_ipv4(sample.key[kWordSrc0]));
    add(kVerdictNames[static_cast<unsigned>(sample.verdict)]);
    if (sample.verdict == Verdict::Forward) add(std::to_string(sample.out_port));
    add(std::string(sample.stage).append("/").append(sample.rule));
    if (sample.cause != DropCause::None) add(kDropCauseNames[static_cast<unsigned>(sample.cause)]);
    if (sample.malformed != Malformed::No) add(kMalformedNames[static_cast<unsigned>(sample.malformed)]);
    add(std::to_string(sample.wire_length));
    if (sample.in_kernel) add("xdp");
    packets[line] += sample.weight;
    ++samples;
    heaviest = std::max(heaviest, sample.weight);
    latest = std::max(latest, sample.time);
  }

  bool names_sources = true;
  std::map<std::string, double> packets;
  uint64_t samples = 0;
  uint32_t heaviest = 0;
  std::chrono::nanoseconds latest{0};
  SampleStream::Subscription subscription;
};

}  // namespace weir::test
