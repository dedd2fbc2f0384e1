// Runs the XDP program on frames in memory; no interface is involved.
#include <bpf/bpf.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "tests/support/frames.h"
#include "tests/xdp/samples.h"
#include "weir/base/error.h"
#include "weir/packet/field_bits.h"
#include "weir/packet/satisfiable.h"
#include "weir/xdp/bpf_options.h"
#include "weir/xdp/xdp_program.h"

namespace weir::test {
namespace {

constexpr PortIndex kPort = 1;

Bytes match_of(const std::vector<Term>& terms) {
  Bytes match;
  for (const Term& term : terms) append_term(match, term);
  return match;
}

Term exactly(Field field, FieldValue value) { return {.field = field, .first = value}; }

std::string hex_of(ByteView bytes) {
  std::string digits;
  for (const uint8_t byte : bytes) digits += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
  return digits;
}

class Xdp : public testing::Test {
 protected:
  void SetUp() override {
    if (geteuid() != 0) GTEST_SKIP() << "loading an XDP program needs root";
    silence_bpf_libraries();
    host.emplace(HostSpec{}, kSamplePorts);
    drops.emplace(kSamplePorts, std::vector<QueueSet>(2));
    program.emplace(*host, *drops, weir_settings{.port = kPort});
  }

  // With no socket to redirect to, both outcomes are XDP_PASS. The counters tell them apart.
  bool is_host(const Bytes& frame) {
    const uint64_t before = program->host_traffic().packets;
    BpfOptions<bpf_test_run_opts> run;
    run.data_in = frame.data();
    run.data_size_in = static_cast<uint32_t>(frame.size());
    EXPECT_EQ(bpf_prog_test_run_opts(program->fd(), &run), 0);
    EXPECT_EQ(run.retval, XDP_PASS);
    return program->host_traffic().packets != before;
  }

  // Returns how many of the samples are host traffic.
  size_t expect_agreement(const HostSpec& spec, const std::vector<Sample>& samples) {
    host->replace(spec);
    size_t hits = 0;
    for (const Sample& sample : samples) {
      const bool expected = std::any_of(spec.matches.begin(), spec.matches.end(),
                                        [&](const Bytes& match) { return sample.meets(match); });
      hits += expected ? 1 : 0;
      if (is_host(sample.frame) == expected) continue;
      ADD_FAILURE() << "user space says " << expected << " of " << hex_of(sample.frame)
                    << "; the first match is " << hex_of(spec.matches.front());
      break;
    }
    return hits;
  }

  std::vector<Sample> random_samples(size_t count) {
    std::vector<Sample> samples;
    while (samples.size() < count) samples.emplace_back(random_frame(random), kPort);
    return samples;
  }

  const Sample& one_with(Field field, const std::vector<Sample>& samples) {
    for (;;) {
      const Sample& sample = samples[random() % samples.size()];
      if (sample.fields[static_cast<unsigned>(field)]) return sample;
    }
  }

  std::mt19937 random{7};
  std::optional<HostFilter> host;
  std::optional<PlanMaps> drops;
  std::optional<XdpProgram> program;
};

TEST_F(Xdp, FindsAPortBehindTagsOptionsAndExtensions) {
  host->replace({{match_of({exactly(Field::IpProto, 6), exactly(Field::DstPort, 22)})}});
  const Layer ssh = tcp(80, 22);
  EXPECT_TRUE(is_host(ethernet(ipv4(ssh))));
  EXPECT_TRUE(is_host(ethernet(ipv4(ssh), {.vlans = {200, 100}})));
  EXPECT_TRUE(is_host(ethernet(ipv4(ssh, {.options = Bytes(8, '\1')}))));
  EXPECT_TRUE(is_host(ethernet(ipv4(ssh, {.fragment = 0x2000}))));
  EXPECT_TRUE(is_host(ethernet(ipv6(extension(0, extension(60, ssh))))));
  EXPECT_FALSE(is_host(ethernet(ipv4(tcp(22, 80)))));
  EXPECT_FALSE(is_host(ethernet(ipv4(udp(80, 22)))));
  EXPECT_TRUE(is_host(ethernet(ipv4(ssh, {.fragment = 185}))));  // it follows the first, above
  EXPECT_FALSE(is_host(ethernet(ipv4(udp(1, 22), {.fragment = 185}))));
  EXPECT_FALSE(is_host(ethernet(ipv4(ssh, {.src = "192.0.2.99", .fragment = 185}))));
  EXPECT_FALSE(is_host(ethernet(ipv6(ipv6_fragment(185, false, ssh)))));
  EXPECT_FALSE(is_host(ethernet(ipv4(ssh), {.vlans = {1, 2, 3}})));
}

TEST_F(Xdp, CountsPacketsAndBytes) {
  const Bytes frame = ethernet(arp(1));
  EXPECT_FALSE(is_host(frame));
  host->replace({{match_of({exactly(Field::EthType, 0x806)})}});
  EXPECT_TRUE(is_host(frame));
  host->replace({});
  EXPECT_FALSE(is_host(frame));
  EXPECT_EQ(program->host_traffic(), (Traffic{1, frame.size()}));
  EXPECT_EQ(program->unfiltered_traffic(), (Traffic{2, 2 * frame.size()}));
}

TEST_F(Xdp, AgreesWithUserSpaceOnWhatIsMalformed) {
  const std::vector<Sample> samples = random_samples(20'000);
  const size_t sound = expect_agreement({{Bytes()}}, samples);
  EXPECT_GT(sound, samples.size() / 2);
  EXPECT_LT(sound, samples.size() * 9 / 10);
}

TEST_F(Xdp, AgreesWithUserSpaceOnEachField) {
  const std::vector<Sample> samples = random_samples(1500);
  for (const Field field : kFieldsWith<trait::kInFrame>) {
    SCOPED_TRACE(field_info(field).name);
    size_t hits = 0;
    for (int round = 0; round < 6; ++round) {
      std::vector<Term> terms(1 + round * round);
      for (Term& term : terms) term = term_near(one_with(field, samples), field, random);
      hits += expect_agreement({{match_of(terms)}}, samples);
    }
    EXPECT_GT(hits, 0);
  }
}

TEST_F(Xdp, AgreesWithUserSpaceOnNegationsOfEachField) {
  const std::vector<Sample> samples = random_samples(400);
  size_t hits = 0;
  for (const Field field : kFieldsWith<trait::kInFrame>) {
    for (size_t count = 1; count <= 3; ++count) {
      std::vector<Term> terms;
      while (terms.size() < count) {
        terms.push_back(term_near(one_with(field, samples), field, random));
        terms.back().negated = true;
      }
      if (const Bytes match = match_of(terms); is_satisfiable(match))
        hits += expect_agreement({{match}}, samples);
    }
  }
  EXPECT_GT(hits, 1000);
}

TEST_F(Xdp, AgreesWithUserSpaceOnFullListsOfRandomMatches) {
  size_t misses = 0;
  for (int round = 0; round < 12; ++round) {
    const std::vector<Sample> samples = random_samples(400);
    HostSpec spec;
    while (spec.matches.size() < kMaxHostEntries) {
      const Sample& sample = one_with(Field::PktLen, samples);
      std::vector<Term> terms;
      for (const Field field : kFieldsWith<trait::kInFrame>) {
        if (!sample.fields[static_cast<unsigned>(field)] || (random() % 3 == 0 && field != Field::PktLen))
          continue;
        do terms.push_back(term_near(sample, field, random));
        while (random() % 3 == 0);
      }
      spec.matches.push_back(match_of(terms));
    }
    // Agreement says little unless some sound frames match and some do not.
    const size_t hits = expect_agreement(spec, samples);
    EXPECT_GT(hits, 10);
    misses += std::ranges::count(samples, false, &Sample::malformed) - hits;
  }
  EXPECT_GT(misses, 100);
}

TEST_F(Xdp, NoPacketFallsBetweenTwoLists) {
  const Bytes ssh = match_of({exactly(Field::DstPort, 22)});
  HostSpec lists[2] = {{{ssh}}, {}};
  for (unsigned port = 1000; port < 1200; ++port)
    lists[1].matches.push_back(match_of({exactly(Field::DstPort, port)}));
  lists[1].matches.push_back(ssh);
  host->replace(lists[0]);

  std::atomic<bool> done = false;
  const std::jthread writer([&] {
    for (unsigned swap = 1; swap <= 30; ++swap) host->replace(lists[swap % 2]);
    done = true;
  });
  const Bytes frame = ethernet(ipv4(tcp(80, 22)));
  while (!done) ASSERT_TRUE(is_host(frame));
}

TEST_F(Xdp, ABadListLeavesTheOldOne) {
  const Bytes ssh = match_of({exactly(Field::DstPort, 22)});
  host->replace({{ssh}});
  EXPECT_THROW(host->replace({{match_of({{.form = Term::Form::Name, .name = "dmz"}})}}), InputError);
  EXPECT_THROW(host->replace({{ssh.substr(0, 3)}}), InputError);
  EXPECT_THROW(host->replace({std::vector(20'000, ssh)}), InputError);
  EXPECT_TRUE(is_host(ethernet(ipv4(tcp(80, 22)))));
}

}  // namespace
}  // namespace weir::test
