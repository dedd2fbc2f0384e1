#include "weir/pmd_afxdp/queue_plan.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "weir/pmd_afxdp/pools.h"

namespace weir {
namespace {

std::vector<unsigned> lcores_of(const QueuePlan& plan) {
  std::vector<unsigned> lcores;
  lcores.reserve(plan.queues.size());
  for (const PlannedQueue& queue : plan.queues) lcores.push_back(plan.workers.at(queue.worker).id);
  return lcores;
}

TEST(PlanQueues, GivesEachWorkerAQueueOfEachPort) {
  const LinkShape ports[] = {{2, 2}, {2, 2}};
  const Lcore lcores[] = {{1, 0}, {2, 0}};
  EXPECT_THAT(lcores_of(plan_queues(ports, lcores)), testing::ElementsAre(1, 2, 1, 2));
}

TEST(PlanQueues, KeepsAPortOnItsNode) {
  const LinkShape ports[] = {{2, 2, 1}, {2, 2, 0}};
  const Lcore lcores[] = {{1, 0}, {9, 1}};
  EXPECT_THAT(lcores_of(plan_queues(ports, lcores)), testing::ElementsAre(9, 9, 1, 1));
}

TEST(PlanQueues, LeavesOutLcoresWithoutAQueue) {
  const LinkShape ports[] = {{1, 1, 1}};
  const Lcore lcores[] = {{1, 0}, {9, 1}, {10, 1}};
  const QueuePlan plan = plan_queues(ports, lcores);
  EXPECT_EQ(plan.workers.size(), 1);
  EXPECT_THAT(lcores_of(plan), testing::ElementsAre(9));
}

TEST(PlanQueues, KernelMemoryGrowsInStepWithTheQueuesAndForwardingCopiesNothing) {
  for (const unsigned workers : {1, 4, 64}) {
    const LinkShape links[] = {{64, 64, -1, true}, {64, 64, -1, true}};
    std::vector<Lcore> lcores(workers);
    const QueuePlan plan = plan_queues(links, lcores);
    const std::vector<PoolOptions> pools = size_pools(plan, links, 0, {});
    size_t registered = 0;
    size_t megabytes = 0;
    for (const PlannedQueue& queue : plan.queues) {
      registered += pool_buffers(pools.at(queue.pool));
      for (const unsigned exit : queue.exits) ASSERT_EQ(plan.queues[exit].pool, queue.pool);
    }
    for (const PoolOptions& pool : pools) megabytes += pool_megabytes(pool);
    EXPECT_LT(registered * 160 / plan.queues.size(), 12 << 20);
    EXPECT_LE(megabytes, megabytes_for_queues(plan.queues.size(), 2));
  }
}

TEST(PlanQueues, IsEvenAndHandsOverOnlyWhenItMust) {
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::vector<LinkShape> ports(1 + random() % 4);
    for (LinkShape& port : ports) {
      port.queues = 1 + random() % 6;
      port.senders = random() % 2 == 0 ? port.queues : 1 + random() % port.queues;
      port.numa_node = static_cast<int>(random() % 3) - 1;
    }
    std::vector<Lcore> lcores(1 + random() % 6);
    for (unsigned i = 0; i < lcores.size(); ++i) lcores[i] = {i, static_cast<int>(random() % 2)};

    const QueuePlan plan = plan_queues(ports, lcores);
    const auto count = [&](auto&& condition) -> size_t {
      return std::count_if(plan.queues.begin(), plan.queues.end(), condition);
    };
    for (unsigned worker = 0; worker < plan.workers.size(); ++worker) {
      const size_t load = count([&](const PlannedQueue& queue) { return queue.worker == worker; });
      ASSERT_GE(load, 1);
      ASSERT_LE(load, (plan.queues.size() + lcores.size() - 1) / lcores.size());
    }
    for (const PlannedQueue& from : plan.queues) {
      for (unsigned port = 0; port < ports.size(); ++port) {
        const auto sends = [&](const PlannedQueue& queue) {
          return queue.link == port && queue.place < ports[port].senders;
        };
        const PlannedQueue& exit = plan.queues.at(from.exits.at(port));
        ASSERT_TRUE(sends(exit));
        const size_t own =
            count([&](const PlannedQueue& queue) { return sends(queue) && queue.worker == from.worker; });
        ASSERT_EQ(exit.worker == from.worker, own != 0);
        ASSERT_TRUE(!sends(from) || &exit == &from);
      }
    }
  }
}

}  // namespace
}  // namespace weir
