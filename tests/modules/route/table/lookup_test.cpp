// The tries and their editor, against a linear search.
#include <gtest/gtest.h>
#include <linux/rtnetlink.h>

#include <random>
#include <thread>

#include "weir/modules/route/kernel/mirror.h"
#include "weir/pipeline/grace.h"

namespace weir::route {
namespace {

constexpr unsigned kPortLink = 2;

// Each route is known by its gateway's last word.
struct Model {
  explicit Model(bool is_ipv6) : ipv6(is_ipv6) {
    mirror.set_topology(
        {.setup = {.links = {{.index = kPortLink, .up = true, .mtu = 1500}}}, .port_links = {kPortLink}});
  }

  // Near each other, so that prefixes nest.
  AddressWords random_address() {
    AddressWords words = {0x2a10c3f0, 0x01234567, 0x89abcdef, 0x02468ace};
    const unsigned bits = ipv6 ? 128 : 32;
    for (unsigned flips = random() % 4; flips-- > 0;) {
      const unsigned bit = 5 + random() % (bits - 5);
      words[bit / 32] ^= 0x80000000U >> bit % 32;
    }
    return leading_bits(words, bits);
  }

  KernelRoute random_route() {
    const unsigned length = random() % 40 == 0 ? 0 : 8 + random() % (ipv6 ? 121 : 25);
    return {.change = KernelRoute::Change::Replace,
            .table = RT_TABLE_MAIN,
            .prefix = {{ipv6, leading_bits(random_address(), length)}, static_cast<uint8_t>(length)},
            .metric = static_cast<uint32_t>(random() % 3),
            .path = via(1 + random() % 200)};
  }
  KernelPath via(uint32_t name) const {
    return {.type = RTN_UNICAST, .hops = {{.link = kPortLink, .gateway = IpAddress{ipv6, {name}}}}};
  }

  void change_one(bool adds) {
    if (!adds && routes.empty()) return;
    KernelRoute route = adds ? random_route() : routes[random() % routes.size()];
    std::erase_if(routes,
                  [&](const auto& old) { return old.prefix == route.prefix && old.metric == route.metric; });
    adds ? routes.push_back(route) : void(route.change = KernelRoute::Change::Delete);
    mirror.apply(route);
  }

  uint32_t search(const AddressWords& address) const {
    const KernelRoute* best = nullptr;
    for (const KernelRoute& route : routes) {
      if (!route.prefix.contains(address)) continue;
      if (best == nullptr || route.prefix.length > best->prefix.length ||
          (route.prefix.length == best->prefix.length && route.metric < best->metric))
        best = &route;
    }
    return best != nullptr ? best->path.hops[0].gateway->words[0] : 0;
  }

  static uint32_t name_of(const NextHop& hop) {
    return hop.gateway != nullptr ? hop.gateway->place.address.words[0] : 0;
  }

  void expect_a_burst_to_agree() {
    KeyColumn columns[kWordDst3 + 1] = {};
    const unsigned in_links[kMaxBurst] = {};
    const Query query{columns, columns, 0, in_links};
    for (unsigned i = 0; i < kMaxBurst; ++i) {
      const AddressWords address = random_address();
      for (unsigned part = 0; part < 4; ++part) columns[kWordDst0 + 2 * part][i] = address[part];
    }
    const PacketMask packets = random() | random();
    const NextHop* hops[kMaxBurst];
    tables.find_hops(tables.host(), query, packets, ipv6, hops);
    for (const unsigned i : Bits(packets)) {
      const IpAddress address{ipv6, query.destination(i, ipv6)};
      ASSERT_EQ(name_of(*hops[i]), search(address.words)) << address.text();
    }
  }

  void reclaim() {
    tables.reclaimer.close_epoch();
    tables.reclaimer.free_closed_epochs();
    tables.reclaimer.collect();
  }
  size_t nodes() const {
    size_t sum = 0;
    for (const PrefixTrie& trie : tables.tries) sum += trie.nodes();
    return sum;
  }

  const bool ipv6;
  std::mt19937_64 random{7};
  Tables tables{1};
  Mirror mirror{tables};
  std::vector<KernelRoute> routes;
};

class RouteLookup : public testing::TestWithParam<bool> {
 protected:
  Model model{GetParam()};
};

TEST_P(RouteLookup, AgreesWithALinearSearchAndGivesItsMemoryBack) {
  for (unsigned step = 0; step < 600 || !model.routes.empty(); ++step) {
    model.change_one(step < 600 && model.random() % 4 != 0);
    if (step % 7 == 0) model.reclaim();
    if (step % 10 != 0) continue;
    ASSERT_NO_FATAL_FAILURE(model.expect_a_burst_to_agree());
    ASSERT_TRUE(step != 500 || model.nodes() > 20);
  }
  model.reclaim();
  EXPECT_EQ(model.nodes(), 0U);
  EXPECT_EQ(model.tables.figures.routes[GetParam()], 0U);
}

TEST_P(RouteLookup, AResyncLeavesJustWhatItLists) {
  for (unsigned round = 0; round < 5; ++round) {
    for (unsigned step = 0; step < 80; ++step) model.change_one(true);
    std::erase_if(model.routes, [&](const auto& /*route*/) { return model.random() % 3 == 0; });
    model.mirror.begin_resync();
    for (KernelRoute& route : model.routes) {
      if (model.random() % 3 == 0) route.path = model.via(300 + round);
      KernelRoute listed = route;
      listed.change = KernelRoute::Change::Append;
      model.mirror.apply(listed);
    }
    model.mirror.end_resync();
    model.reclaim();
    for (unsigned burst = 0; burst < 5; ++burst) ASSERT_NO_FATAL_FAILURE(model.expect_a_burst_to_agree());
  }
}

// Two addresses have only the route 1000, or 1001 when that is there, while their surroundings come and go.
TEST_P(RouteLookup, AReaderNeverSeesAnotherPrefixsRoute) {
  const bool ipv6 = GetParam();
  const auto host_route = [&](uint32_t first_word, uint32_t name) {
    return KernelRoute{.table = RT_TABLE_MAIN,
                       .prefix = {{ipv6, {first_word}}, static_cast<uint8_t>(ipv6 ? 128 : 32)},
                       .path = model.via(name)};
  };
  model.mirror.apply({.table = RT_TABLE_MAIN, .prefix = {{ipv6, {0x80000000}}, 16}, .path = model.via(1000)});
  GracePeriods grace(1);
  std::atomic<uint64_t> looks = 0;
  std::atomic<uint64_t> wrong = 0;
  const std::jthread reader([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); ++looks) {
      grace.enter(0);
      const uint32_t name = Model::name_of(model.tables.find_hop({ipv6, {0x80000101}}));
      grace.leave(0);
      wrong += name != 1000 && name != 1001 ? 1 : 0;
    }
  });
  std::optional<GracePeriods::Token> token;
  for (unsigned step = 0; step < 20'000 || looks < 1000; ++step) {
    KernelRoute route =
        step % 2 == 0 ? host_route(0x80000101, 1001) : host_route(0x90000101, 2000 + step % 50);
    model.mirror.apply(route);
    route.change = KernelRoute::Change::Delete;
    model.mirror.apply(route);
    if (token && !grace.has_passed(*token)) continue;
    if (token) model.tables.reclaimer.free_closed_epochs();
    model.tables.reclaimer.collect();
    model.tables.reclaimer.close_epoch();
    token = grace.start();
  }
  EXPECT_EQ(wrong, 0U);
}

INSTANTIATE_TEST_SUITE_P(Families, RouteLookup, testing::Bool(),
                         [](const auto& family) { return family.param ? "Ipv6" : "Ipv4"; });

}  // namespace
}  // namespace weir::route
