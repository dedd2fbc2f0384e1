#include "weir/modules/sflow/datagram.h"

#include <arpa/inet.h>

namespace weir::sflow {
namespace {

constexpr uint32_t kChecksumBytes = 4;
constexpr uint32_t kUnknownCounter = UINT32_MAX;

// XDR has everything in big-endian words. Counters wrap round.
template <class... Numbers>
void put_words(Bytes& out, Numbers... numbers) {
  const uint32_t words[] = {htonl(static_cast<uint32_t>(numbers))...};
  out.append(reinterpret_cast<const char*>(words), sizeof words);
}

void put_hyper(Bytes& out, uint64_t number) { put_words(out, number >> 32, number); }

// A format, and what `fill` appends behind its length.
template <class Fill>
void put_record(Bytes& out, uint32_t format, Fill fill) {
  put_words(out, format, 0);
  const size_t start = out.size();
  fill();
  const uint32_t length = htonl(static_cast<uint32_t>(out.size() - start));
  out.replace(start - sizeof length, sizeof length, reinterpret_cast<const char*>(&length), sizeof length);
}

// weir does not tell multicast and broadcast from unicast.
void put_direction(Bytes& out, Traffic traffic, uint64_t discards) {
  put_hyper(out, traffic.bytes + kChecksumBytes * traffic.packets);
  put_words(out, traffic.packets, kUnknownCounter, kUnknownCounter, discards, kUnknownCounter);
}

}  // namespace

void encode(const FlowSample& sample, Bytes& samples) {
  constexpr uint32_t kFlowSample = 1, kSampledHeader = 1, kEthernet = 1, kRecords = 1;
  put_record(samples, kFlowSample, [&] {
    put_words(samples, sample.sequence, sample.if_index, sample.sampling_rate, sample.pool, sample.drops,
              sample.if_index, sample.output, kRecords);
    put_record(samples, kSampledHeader, [&] {
      put_words(samples, kEthernet, sample.wire_length + kChecksumBytes, kChecksumBytes,
                sample.header.size());
      samples.append(reinterpret_cast<const char*>(sample.header.data()), sample.header.size());
      samples.append(-sample.header.size() % 4, '\0');
    });
  });
}

void encode(const CounterSample& sample, Bytes& samples) {
  constexpr uint32_t kCountersSample = 2, kIfCounters = 1, kRecords = 1, kEthernetCsmacd = 6, kFullDuplex = 1;
  put_record(samples, kCountersSample, [&] {
    put_words(samples, sample.sequence, sample.if_index, kRecords);
    put_record(samples, kIfCounters, [&] {
      put_words(samples, sample.if_index, kEthernetCsmacd);
      put_hyper(samples, sample.bits_per_second);
      put_words(samples, kFullDuplex, (sample.enabled ? 1 : 0) | (sample.link_up ? 2 : 0));
      put_direction(samples, sample.in, sample.in_discards);
      put_words(samples, kUnknownCounter);  // ifInUnknownProtos
      put_direction(samples, sample.out, sample.out_discards);
      put_words(samples, sample.promiscuous ? 1 : 0);
    });
  });
}

Bytes encode_datagram(const DatagramHeader& header, ByteView samples) {
  constexpr uint32_t kVersion = 5, kSubAgent = 0;
  const FieldValue agent = header.agent.value;
  Bytes out;
  put_words(out, kVersion, header.agent.ipv6 ? 2 : 1);
  if (header.agent.ipv6) put_words(out, agent >> 96, agent >> 64, agent >> 32);
  put_words(out, agent, kSubAgent, header.sequence, header.uptime_ms, header.samples);
  return out.append(samples);
}

}  // namespace weir::sflow
