#include "weir/mempool/buffer_pool.h"

#include <gmock/gmock.h>
#include <rte_eal.h>
#include <rte_mbuf.h>
#include <sched.h>

#include <algorithm>

#include "tests/support/frames.h"
#include "tests/support/process.h"
#include "weir/base/error.h"
#include "weir/mempool/looped_captures.h"

namespace weir::test {
namespace {

class Pool : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    static std::vector<std::string> words = {"test",
                                             "--no-huge",
                                             "-m128",
                                             "--no-pci",
                                             "--no-shconf",
                                             "--no-telemetry",
                                             "--log-level=error",
                                             "--lcores=0@" + std::to_string(sched_getcpu())};
    std::vector<char*> pointers(words.size() + 1);
    std::transform(words.begin(), words.end(), pointers.begin(),
                   [](std::string& word) { return word.data(); });
    ASSERT_GE(rte_eal_init(static_cast<int>(words.size()), pointers.data()), 0);
  }
  static void TearDownTestSuite() { rte_eal_cleanup(); }
};

TEST_F(Pool, ForXdpIsOneRunOfPages) {
  const PoolOptions options{.buffers = 8192, .for_xdp = true};
  const BufferPool pool(options);
  std::vector<uintptr_t> pages;
  while (rte_mbuf* buffer = rte_pktmbuf_alloc(pool.get())) {
    pages.push_back(reinterpret_cast<uintptr_t>(buffer) / kXdpBufferBytes);
    ASSERT_EQ(reinterpret_cast<uintptr_t>(buffer->buf_addr) + buffer->buf_len,
              (pages.back() + 1) * kXdpBufferBytes);
  }
  ASSERT_EQ(pages.size(), pool_buffers(options));
  std::sort(pages.begin(), pages.end());
  EXPECT_EQ(std::adjacent_find(pages.begin(), pages.end()), pages.end());
  EXPECT_EQ(pages.back() - pages.front() + 1, pages.size());
}

TEST_F(Pool, GivesTheLastFreedBufferFirst) {
  for (const bool for_xdp : {false, true}) {
    const BufferPool pool({.buffers = 4096, .for_xdp = for_xdp});
    // Past the worker's cache, which is a stack whatever the pool is.
    void* taken[2] = {};
    ASSERT_EQ(rte_mempool_generic_get(pool.get(), taken, 2, nullptr), 0);
    rte_mempool_generic_put(pool.get(), taken, 2, nullptr);
    void* next = nullptr;
    ASSERT_EQ(rte_mempool_generic_get(pool.get(), &next, 1, nullptr), 0);
    EXPECT_EQ(next, taken[1]);
  }
}

TEST_F(Pool, AccountsForEveryBuffer) {
  const BufferPool pool({.buffers = 4096});
  rte_mbuf* buffers[100];
  ASSERT_EQ(rte_pktmbuf_alloc_bulk(pool.get(), buffers, 100), 0);
  EXPECT_EQ(pool.in_use(), 100);
  rte_pktmbuf_free_bulk(buffers, 100);
  EXPECT_EQ(pool.in_use(), 0);
}

TEST_F(Pool, TooLargeNamesTheMemoryItNeeds) {
  for (const bool for_xdp : {false, true}) {
    const PoolOptions options{.buffers = 100'000, .for_xdp = for_xdp};
    EXPECT_THAT(
        [&] { BufferPool{options}; },
        testing::ThrowsMessage<Error>(testing::HasSubstr(std::to_string(pool_megabytes(options)) + " MiB")));
  }
}

TEST(LoopedCaptures, HoldABufferForEachPacket) {
  const ScratchDirectory scratch;
  const Bytes frame = ethernet(ipv4(udp(1, 2)));
  const std::string files = "rx_pcap=" + scratch.write("a.pcap", pcap_file(std::vector(3, frame))) +
                            ",rx_pcap=" + scratch.write("b.pcap", pcap_file(std::vector(40, frame)));
  EXPECT_EQ(looped_capture_buffers(files + ",infinite_rx=1"), 43);
  EXPECT_EQ(looped_capture_buffers(files + ",infinite_rx=0"), 0);
  EXPECT_EQ(looped_capture_buffers(files), 0);
  EXPECT_EQ(looped_capture_buffers(""), 0);
}

}  // namespace
}  // namespace weir::test
