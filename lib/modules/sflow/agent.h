#pragma once

#include "weir/modules/sampling/sample_stream.h"
#include "weir/modules/sampling/sampling_random.h"
#include "weir/modules/sflow/sender.h"
#include "weir/packet/port_report.h"

namespace weir::sflow {

// One sFlow session, in which each port is a data source. Writer thread only.
class Agent final : private StreamConsumer {
 public:
  Agent(SampleStream& stream, const Endpoint& collector, const Settings& settings, size_t ports);
  ~Agent() override;

  // Sends a counter sample for each port. Call it before the first packet too, for the ports' indices.
  void poll(const PortsReport& report);

  Sender& sender() { return sender_; }
  uint64_t flow_samples() const { return flow_samples_; }

 private:
  struct Source {
    uint32_t if_index = 0;
    uint32_t flow_sequence = 0;
    uint32_t counter_sequence = 0;
    // Its packets are cut into blocks of `one_in`, and one of each is sampled.
    uint64_t packets = 0;
    uint64_t next_pick = 0;
    uint64_t beside_blocks = 0;  // packets that the stream sampled more thinly than that
    // The ports' own counters leave these out.
    Traffic received_in_kernel;
    Traffic sent_in_kernel;
  };

  void take(const StreamSample& sample) override;
  void send_flow(Source& source, const StreamSample& sample, uint32_t rate, uint64_t pool);
  uint32_t output_of(const StreamSample& sample) const;

  const SampleStream& stream_;
  const uint32_t one_in_;
  const uint64_t lost_before_ = stream_.lost();
  uint32_t lost_ = 0;
  uint64_t flow_samples_ = 0;
  SamplingRandom random_;
  std::vector<Source> sources_;
  Sender sender_;
  SampleStream::Subscription subscription_;
};

}  // namespace weir::sflow
