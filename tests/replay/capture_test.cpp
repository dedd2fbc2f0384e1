#include "weir/replay/capture.h"

#include <gmock/gmock.h>

#include <random>

#include "tests/support/frames.h"
#include "tests/support/input_error.h"
#include "tests/support/process.h"

namespace weir::test {
namespace {

using testing::HasSubstr;

struct Reading {
  std::vector<CapturedFrame> frames;
  std::string error;
};

Reading read_capture(ByteView content) {
  static const ScratchDirectory scratch;
  Reading reading;
  reading.error = input_error([&] {
    CaptureReader reader(scratch.write("capture", content));
    for (CapturedFrame frame; reader.next(frame);) reading.frames.push_back(frame);
  });
  return reading;
}

Bytes only_frame(ByteView content) {
  const Reading reading = read_capture(content);
  EXPECT_EQ(reading.error, "(no error)");
  EXPECT_EQ(reading.frames.at(0).wire_length, reading.frames.at(0).bytes.size());
  return reading.frames.at(0).bytes;
}

Bytes block(uint32_t type, Bytes body) {
  body.resize((body.size() + 3) / 4 * 4);
  const Bytes size = big_endian(body.size() + 12, 4);
  return big_endian(type, 4) + size + body + size;
}

// Big-endian, with a raw IP interface whose clock counts 1/1024 s from 100 s, and each kind of packet block.
Bytes pcapng_file(const Layer& packet) {
  const Bytes frame = ethernet(packet);
  const auto sized = [](const Bytes& bytes) {
    return big_endian(bytes.size(), 4) + big_endian(bytes.size(), 4) + bytes;
  };
  return block(0x0a0d0d0a, from_hex("1a2b3c4d00010000ffffffffffffffff")) +
         block(1, from_hex("0001000000000000")) +
         block(1, from_hex("006500000000ffff"
                           "000900018a000000"
                           "000e00080000000000000064"
                           "00000000")) +
         block(5, "statistics") +
         block(6, big_endian(1, 4) + big_endian(2048 + 512, 8) + sized(packet.bytes)) +
         block(3, big_endian(frame.size(), 4) + frame) +
         block(2, big_endian(0, 4) + big_endian(7, 8) + sized(frame));
}

TEST(Capture, ReadsPcapngWithSeveralInterfacesAndSections) {
  const Layer packet = ipv4(udp(1, 2));
  const Reading reading = read_capture(pcapng_file(packet) + pcapng_file(packet));
  ASSERT_EQ(reading.frames.size(), 6) << reading.error;
  EXPECT_EQ(reading.frames[3].bytes, ethernet(packet, {.dst = 0, .src = 0}));
  EXPECT_EQ(reading.frames[3].seconds, 102);
  EXPECT_EQ(reading.frames[3].nanoseconds, 500'000'000);
  EXPECT_EQ(reading.frames[4].bytes, ethernet(packet));
  EXPECT_EQ(reading.frames[5].bytes, ethernet(packet));
  EXPECT_EQ(reading.frames[5].nanoseconds, 7000);
}

TEST(Capture, ReadsBigEndianNanosecondPcapWithASnapLength) {
  const Reading reading = read_capture(from_hex("a1b23c4d0002000400000000000000000000000400000001"
                                                "000000050000000900000004000005dc") +
                                       "abcd");
  ASSERT_EQ(reading.frames.size(), 1);
  EXPECT_EQ(reading.frames[0].bytes, "abcd");
  EXPECT_EQ(reading.frames[0].wire_length, 1500);
  EXPECT_EQ(reading.frames[0].seconds, 5);
  EXPECT_EQ(reading.frames[0].nanoseconds, 9);
}

TEST(Capture, TurnsCookedAndRawFramesIntoEthernet) {
  const Layer four = ipv4(udp(1, 2));
  const Layer six = ipv6(udp(1, 2));
  EXPECT_EQ(only_frame(pcap_file({from_hex("00010001000602000000000100000800") + four.bytes}, 113)),
            ethernet(four, {.dst = 0xffffffffffff}));
  EXPECT_EQ(only_frame(pcap_file({from_hex("86dd000000000002000100060200000000010000") + six.bytes}, 276)),
            ethernet(six, {.dst = 0}));
  EXPECT_EQ(only_frame(pcap_file({"short"}, 113)), "");
  for (const uint32_t type : {101, 228})
    EXPECT_EQ(only_frame(pcap_file({four.bytes}, type)), ethernet(four, {.dst = 0, .src = 0}));
  for (const uint32_t type : {101, 229})
    EXPECT_EQ(only_frame(pcap_file({six.bytes}, type)), ethernet(six, {.dst = 0, .src = 0}));
}

TEST(Capture, TakesLengthsAndAddressesFromNflogAndKeepsPppControlFrames) {
  const ScratchDirectory scratch;
  const auto first_of = [&](const Bytes& frame, uint32_t link_type) {
    CapturedFrame read;
    EXPECT_TRUE(CaptureReader(scratch.write("capture", pcap_file({frame}, link_type))).next(read));
    return read;
  };
  // From a big-endian machine, whose kernel copied only 28 bytes.
  const Bytes whole = ethernet(ipv4(udp(1, 2, Bytes(100, 'x'))));
  const Bytes logged = from_hex(
                           "02000000"
                           "0008000108000100"
                           "00120010") +
                       whole.substr(0, 14) +
                       from_hex(
                           "0000"
                           "00200009") +
                       whole.substr(14, 28);
  EXPECT_EQ(first_of(logged, 239).bytes, whole.substr(0, 42));
  EXPECT_EQ(first_of(logged, 239).wire_length, whole.size());
  EXPECT_EQ(first_of(from_hex("ff03c021") + "echo", 9).bytes, ethernet(pppoe(0, {0xc021, "echo"}), {0, 0}));
  for (const uint32_t link_type : {0, 9, 239}) {
    for (size_t size = 0; size < logged.size(); ++size)
      EXPECT_LE(first_of(logged.substr(0, size), link_type).bytes.size(), size + 22);
  }
}

TEST(Capture, TakesFramesOfAnySizeAndGzip) {
  EXPECT_EQ(only_frame(pcap_file({""})), "");
  EXPECT_EQ(only_frame(pcap_file({Bytes(600'000, 'x')})).size(), 600'000);
  EXPECT_EQ(only_frame(run({"gzip"}, pcap_file({"abc"})).out), "abc");
  EXPECT_EQ(read_capture(pcap_file({})).error, "(no error)");
}

TEST(Capture, SaysWhyItRefusesAFile) {
  EXPECT_THAT(read_capture(pcap_file({}, 105)).error,
              HasSubstr("capture: the link type is 105, IEEE802_11 (802.11)"));
  EXPECT_THAT(read_capture("").error, HasSubstr("the file is empty"));
  EXPECT_THAT(read_capture("version: 1").error, HasSubstr("not a pcap or pcapng capture"));
  EXPECT_THAT(read_capture(pcap_file({"a"}) + Bytes(16, '\xff')).error,
              HasSubstr("after 1 packet, the capture is damaged: a frame claims 4294967295 bytes"));
}

TEST(Capture, KeepsTheFramesBeforeACut) {
  const Bytes file = pcap_file({Bytes(20, 'a'), Bytes(20, 'b')});
  for (size_t size = 4; size < file.size(); ++size) {
    const Reading reading = read_capture(file.substr(0, size));
    EXPECT_EQ(reading.frames.size(), size >= 60 ? 1 : 0);
    EXPECT_THAT(reading.error, HasSubstr(size == 24 || size == 60 ? "(no error)" : "cut off")) << size;
  }
  const Bytes next_generation = pcapng_file(ipv4(udp(1, 2)));
  const Reading reading = read_capture(next_generation.substr(0, next_generation.size() - 1));
  EXPECT_THAT(reading.error, HasSubstr("after 2 packets, the capture is cut off"));
}

TEST(Capture, ReadsOrRefusesDamagedFiles) {
  const Bytes whole = pcapng_file(ipv4(udp(1, 2)));
  std::mt19937 random(10);
  unsigned refused = 0;
  for (unsigned round = 0; round < 1000; ++round) {
    Bytes file = whole;
    const auto value = static_cast<char>(random());
    file[random() % file.size()] = value;
    const Reading reading = read_capture(file);
    for (const CapturedFrame& frame : reading.frames) ASSERT_GE(frame.wire_length, frame.bytes.size());
    refused += reading.error == "(no error)" ? 0 : 1;
  }
  EXPECT_GT(refused, 100);
}

}  // namespace
}  // namespace weir::test
