#include "weir/mempool/buffer_pool.h"

#include <gmock/gmock.h>
#include <rte_eal.h>
#include <rte_mbuf.h>
#include <sched.h>
#include <sys/prctl.h>

#include <algorithm>
#include <set>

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

constexpr BufferLayout kLayouts[] = {BufferLayout::for_mtu(),
                                     BufferLayout::for_mtu(1500, 3072),
                                     BufferLayout::for_mtu(2023),
                                     BufferLayout(),
                                     BufferLayout::for_mtu().unpacked(),
                                     BufferLayout::for_mtu(1500, 3072).unpacked(),
                                     BufferLayout::for_mtu(2023).unpacked(),
                                     BufferLayout().unpacked()};

TEST_F(Pool, EachChunkIsOneThatTheKernelTakesAndTheyShareOutTheCache) {
  std::vector<size_t> places;
  for (const BufferLayout& layout : kLayouts) {
    const PoolOptions options{.buffers = 4096, .layout = layout};
    const BufferPool pool(options);
    // As net_af_xdp registers them.
    const rte_mempool_memhdr& run = *STAILQ_FIRST(&pool.get()->mem_list);
    const size_t chunk = rte_mempool_calc_obj_size(pool.get()->elt_size, pool.get()->flags, nullptr);
    const size_t registered = chunk * pool.get()->populated_size;
    ASSERT_EQ(pool.get()->nb_mem_chunks, 1);
    ASSERT_EQ(reinterpret_cast<uintptr_t>(run.addr) % (2 << 20), 0);
    ASSERT_LE(registered, run.len);

    std::vector<rte_mbuf*> buffers;
    while (rte_mbuf* buffer = rte_pktmbuf_alloc(pool.get())) buffers.push_back(buffer);
    ASSERT_EQ(buffers.size(), pool_buffers(options));
    std::ranges::sort(buffers);
    std::set<size_t> sets;
    size_t end = 0;
    for (const rte_mbuf* buffer : buffers) {
      const size_t start = RTE_PTR_DIFF(buffer, run.addr) - pool.get()->header_size;
      ASSERT_GE(start, end);
      end = start + chunk;
      ASSERT_EQ(RTE_PTR_DIFF(buffer->buf_addr, run.addr) + buffer->buf_len, end);
      ASSERT_EQ(rte_mbuf_iova_get(buffer), rte_mem_virt2iova(buffer->buf_addr));
      const size_t page = layout.packed ? 2 << 20 : 4096;
      ASSERT_EQ(start / page, (end - 1) / page) << start;
      sets.insert(start % 4096 / 64);
    }
    EXPECT_LE(end, registered);
    places.push_back(sets.size());
    rte_pktmbuf_free_bulk(buffers.data(), buffers.size());
  }
  EXPECT_THAT(places, testing::ElementsAre(64, 64, 64, 64, 24, 17, 8, 1));
}

TEST_F(Pool, ForZeroCopyIsNotPackedOnSmallPages) {
  EXPECT_FALSE(BufferPool({.buffers = 4096, .for_zero_copy = true, .for_dma = true}).layout().packed);
  ASSERT_EQ(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0), 0);
  EXPECT_FALSE(BufferPool({.buffers = 4096, .for_zero_copy = true}).layout().packed);
  EXPECT_TRUE(BufferPool({.buffers = 4096}).layout().packed);
  prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0);
}

TEST(Layout, HoldsTheMtuThatItIsChosenFor) {
  for (unsigned mtu = 68; mtu <= 3498; ++mtu) {
    for (const unsigned least_chunk : {0, 3072}) {
      const BufferLayout layout = BufferLayout::for_mtu(mtu, least_chunk);
      ASSERT_GE(layout.largest_mtu(), mtu);
      ASSERT_LE(576 + layout.largest_mtu() + 22, layout.chunk);
      // igb rounds down to 1,024 bytes.
      ASSERT_TRUE(mtu > 3046 || (layout.chunk - 576) / 1024 * 1024 >= mtu + 26) << mtu;
    }
  }
}

TEST_F(Pool, GivesTheLastFreedBufferFirst) {
  const BufferPool pool({.buffers = 4096});
  // Past the worker's cache, which is a stack whatever the pool is.
  void* taken[2] = {};
  ASSERT_EQ(rte_mempool_generic_get(pool.get(), taken, 2, nullptr), 0);
  rte_mempool_generic_put(pool.get(), taken, 2, nullptr);
  void* next = nullptr;
  ASSERT_EQ(rte_mempool_generic_get(pool.get(), &next, 1, nullptr), 0);
  EXPECT_EQ(next, taken[1]);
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
  for (const BufferLayout& layout : kLayouts) {
    const PoolOptions options{.buffers = 100'000, .layout = layout};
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
