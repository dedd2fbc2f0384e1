// This file replaces operator new for the whole test program, so that a test can make one allocation fail.
#include <cstdlib>

#include "tests/pipeline/policy_rig.h"

namespace {

thread_local long allocations_until_failure = -1;
thread_local size_t allocations_made = 0;

void* allocate_or_fail(size_t size, size_t alignment) {
  ++allocations_made;
  void* memory = nullptr;
  if (allocations_until_failure-- == 0 || ::posix_memalign(&memory, alignment, size) != 0)
    throw std::bad_alloc();
  return memory;
}

}  // namespace

void* operator new(size_t size) { return allocate_or_fail(size, alignof(std::max_align_t)); }
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept { return std::malloc(size); }
void* operator new(size_t size, std::align_val_t alignment) {
  return allocate_or_fail(size, static_cast<size_t>(alignment));
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
  std::free(memory);
}

namespace weir::test {
namespace {

using Allocation = PolicyRig;

TEST_F(Allocation, AFailureAtAnyPointLeavesTheRulesAsTheyWere) {
  constexpr uint16_t kRules = 400;
  ChangeList first;
  for (uint16_t port = 0; port < kRules; ++port) first.add("one", std::to_string(port), port, kDrop);
  apply(first);
  const std::vector<std::string> names_before = names("one");

  const Layout layout = flower_layout({"new", "one"});
  ChangeList list;
  list.put(Change::Kind::Add, "new", "n", port_match(1000, 1001), {Kind::Forward, "lan"});
  for (uint16_t port = 0; port < kRules; port += 4) {
    list.del("one", std::to_string(port)).add("one", "new" + std::to_string(port), port + 1, {Kind::Tx}, 1);
  }
  std::vector<ModelPacket> packets(kMaxBurst);
  for (uint16_t i = 0; i < kMaxBurst; ++i) packets[i].frame = ethernet(ipv4(udp(1, i * 5)));
  const auto burst = burst_of(packets);
  Worker worker(policy_, 0);

  long failures = 0;
  for (;; ++failures) {
    allocations_until_failure = failures;
    try {
      const bool applied = policy_.commit({&layout, list.changes}).empty();
      allocations_until_failure = -1;
      ASSERT_TRUE(applied);
      break;
    } catch (const std::bad_alloc&) {
      ASSERT_EQ(names("one"), names_before) << failures;
      worker.process(*burst);
      ASSERT_EQ(burst->with_verdict(Verdict::Drop), burst->all()) << failures;
    }
  }
  EXPECT_GT(failures, 100);
  EXPECT_EQ(send(1000), "forward lan");
  for (uint16_t port = 0; port < kRules; ++port) {
    ASSERT_EQ(send(port), port % 4 == 0 ? "pass" : port % 4 == 1 ? "tx wan" : "drop");
  }
}

TEST_F(Allocation, ThePacketPathMakesNone) {
  FlowerModel model(5);
  ChangeList list;
  for (int i = 0; i < 100; ++i) {
    list.put(Change::Kind::Add, i % 2 == 0 ? "one" : "two", std::to_string(i),
             model.match_around(model.packet()).encoded, {Kind::Next, "", {{find_action_type("swap_mac")}}});
  }
  apply(list);
  std::vector<ModelPacket> packets(kMaxBurst);
  for (ModelPacket& packet : packets) packet = model.packet();
  const auto burst = burst_of(packets);
  Worker worker(policy_, 0);
  const size_t before = allocations_made;
  worker.process(*burst);
  EXPECT_EQ(allocations_made, before);
}

}  // namespace
}  // namespace weir::test
