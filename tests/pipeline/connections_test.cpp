// Workers that race for one table of connections.
#include <gtest/gtest.h>

#include <barrier>
#include <thread>

#include "tests/support/frames.h"
#include "weir/modules/conntrack/connections.h"
#include "weir/packet/parser.h"

namespace weir::test {
namespace {

constexpr unsigned kNatWorkers = 3;

// Translates the source of whatever is new.
class NatWorker {
 public:
  NatWorker(conntrack::Tracker& tracker, const conntrack::Settings& settings)
      : tracker_(tracker), settings_(settings) {}

  // Empty if it is dropped.
  Bytes send(Bytes frame, bool may_be_new) {
    static constexpr conntrack::NatRange kRange{{0xc00002fe}, 1, 1000, 2 * kNatWorkers + 1};
    Malformed cause = Malformed::No;
    Drops drops;
    burst_->size = 1;
    burst_->set_frame(0, reinterpret_cast<uint8_t*>(frame.data()), frame.size(), frame.size());
    tracker_.begin(*burst_, settings_);
    tracker_.parsed(1, parse_burst(*burst_, 1, kAllWords, &cause));
    tracker_.look_up(1);
    const bool is_new = (burst_->key.word[kWordNotes][0] & ct::kNew) != 0;
    if (is_new && may_be_new) tracker_.translate(1, conntrack::kSource, kRange, drops);
    const bool dropped = drops.packets != 0 || (is_new && !may_be_new);
    burst_->verdict[0] = dropped ? Verdict::Drop : Verdict::Tx;
    tracker_.finish(drops);
    return dropped || drops.packets != 0 ? Bytes() : frame;
  }

 private:
  conntrack::Tracker& tracker_;
  const conntrack::Settings& settings_;
  const std::unique_ptr<Burst> burst_ = std::make_unique<Burst>();
};

Bytes query_from(unsigned client, uint16_t server_port) {
  return ethernet(ipv4(udp(1000, server_port), {.src = "10.0.0." + std::to_string(client)}));
}

// In each round all want the same port of the same server, for two clients of their own and one that they
// share. There are just enough ports, and each answer comes to another worker.
TEST(ConcurrencyOfConnections, NoPortIsGivenTwiceAndAnswersFindTheirClient) {
  constexpr uint16_t kRounds = 1500;
  const conntrack::Settings settings{.size = kRounds * 8, .budget = 64};
  conntrack::Connections connections(settings, kNatWorkers);
  uint16_t ports[kNatWorkers][3] = {};
  const auto client_of = [](unsigned worker, unsigned n) { return n == 0 ? 1 : 2 * worker + n + 1; };
  std::barrier together(kNatWorkers);
  const auto work = [&](unsigned index) {
    NatWorker worker(connections.tracker(index), settings);
    for (uint16_t round = 1; round <= kRounds; ++round) {
      Bytes queries[3];
      for (unsigned n = 0; n < 3; ++n) queries[n] = query_from(client_of(index, n), round);
      together.arrive_and_wait();
      for (unsigned n = 0; n < 3; ++n) {
        const Bytes out = worker.send(queries[n], true);
        ports[index][n] = out.empty() ? 0 : load_be16(out.data() + 34);
      }
      together.arrive_and_wait();
      const unsigned other = (index + 1) % kNatWorkers;
      for (unsigned n = 0; n < 3; ++n) {
        const auto answer = [&](const std::string& to, uint16_t port) {
          return ethernet(ipv4(udp(round, port), {.src = "198.51.100.1", .dst = to}));
        };
        EXPECT_EQ(worker.send(answer("192.0.2.254", ports[other][n]), false),
                  answer("10.0.0." + std::to_string(client_of(other, n)), 1000));
      }
    }
  };
  {
    std::vector<std::jthread> threads;
    for (unsigned index = 0; index < kNatWorkers; ++index) threads.emplace_back(work, index);
  }
  EXPECT_EQ(connections.figures().connections, kRounds * (2 * kNatWorkers + 1));
  EXPECT_EQ(connections.figures().unconfirmed, 0);
}

// A few tuples go through a few entries as fast as they can, so inserts, evictions and readers meet half way.
TEST(ConcurrencyOfConnections, ATupleHasOneOwnerWhileEntriesAreReused) {
  using conntrack::Tuple;
  constexpr unsigned kTuples = 8;
  conntrack::Table table(12, 4);
  conntrack::TableCounters tallies[kNatWorkers];
  std::atomic<unsigned> owners[kTuples] = {};
  const auto tuple_of = [](uint32_t n, uint16_t side) {
    return conntrack::make_tuple(true, IPPROTO_UDP, {n, n, n, n}, side, {n, n, n, n}, n);
  };
  const auto work = [&](unsigned index) {
    conntrack::TableCounters& tally = tallies[index];
    conntrack::Table::Hit hit;
    for (uint32_t step = 0; step < 30'000; ++step) {
      const uint32_t n = (step + index) % kTuples;
      const Tuple fleeting = tuple_of(n + 100, 1);
      table.insert({fleeting, tuple_of(n + 100, 2), 0, 1}, 0, tally);
      if (table.find(fleeting, 0, hit)) {
        ASSERT_EQ(hit.other, tuple_of(n + 100, 2));
      }
      // A confirmed connection is its maker's until the maker removes it.
      const Tuple own = tuple_of(index + 200, 1);
      const conntrack::Connection kept{own, tuple_of(n % 2, 2), conntrack::progress::kConfirmed, 1};
      if (table.insert(kept, 0, tally) != conntrack::Table::Insertion::Done) continue;
      ASSERT_EQ(owners[n % 2]++, 0);
      ASSERT_TRUE(table.find(kept.reply, 0, hit) && hit.other == own);
      --owners[n % 2];
      ASSERT_TRUE(table.remove(hit.handle, tally.flushed, tally));
    }
  };
  {
    std::vector<std::jthread> threads;
    for (unsigned index = 0; index < kNatWorkers; ++index) threads.emplace_back(work, index);
  }
  // No entry was lost on the way.
  for (uint32_t n = 0; n < table.size(); ++n) {
    EXPECT_EQ(
        table.insert({tuple_of(n, 3), tuple_of(n, 4), conntrack::progress::kConfirmed, 9}, 2, tallies[0]),
        conntrack::Table::Insertion::Done);
  }
}

}  // namespace
}  // namespace weir::test
