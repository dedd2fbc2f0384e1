#include "tests/control/failing_new.h"

#include <atomic>
#include <cstdlib>
#include <new>
#include <utility>

namespace weir::test {
namespace {

thread_local bool thread_is_affected = false;
std::atomic<bool> failing_is_armed = false;
std::atomic<bool> failing_for_good = false;
std::atomic<int64_t> successes_left = 0;

void* try_allocate(size_t size, size_t alignment) noexcept {
  if (thread_is_affected && failing_is_armed) {
    const int64_t left = successes_left--;
    if (left == 0 || (left < 0 && failing_for_good)) return nullptr;
  }
  void* memory = nullptr;
  return posix_memalign(&memory, alignment < 16 ? 16 : alignment, size == 0 ? 1 : size) == 0 ? memory
                                                                                             : nullptr;
}

void* allocate(size_t size, size_t alignment) {
  void* const memory = try_allocate(size, alignment);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

}  // namespace

FailingNew::FailingNew(int64_t successes, bool for_good) {
  successes_left = successes;
  failing_for_good = for_good;
  failing_is_armed = true;
}

FailingNew::~FailingNew() { failing_is_armed = false; }

bool FailingNew::has_failed() { return successes_left < 0; }
void FailingNew::affect_this_thread() { thread_is_affected = true; }

FailingNew::Exempt::Exempt() : was_affected_(std::exchange(thread_is_affected, false)) {}
FailingNew::Exempt::~Exempt() { thread_is_affected = was_affected_; }

}  // namespace weir::test

// Every form is replaced, since the sanitizers bring their own and would report a mixture. They stay out of
// line, or the compiler would take their `free` for a mismatch with `new`.
// clang-format off
#define WEIR_REPLACED [[gnu::noinline]]
using std::align_val_t;
using std::nothrow_t;
WEIR_REPLACED void* operator new(size_t size) { return weir::test::allocate(size, 0); }
WEIR_REPLACED void* operator new[](size_t size) { return weir::test::allocate(size, 0); }
WEIR_REPLACED void* operator new(size_t size, align_val_t to) { return weir::test::allocate(size, size_t(to)); }
WEIR_REPLACED void* operator new[](size_t size, align_val_t to) { return weir::test::allocate(size, size_t(to)); }
WEIR_REPLACED void* operator new(size_t size, const nothrow_t&) noexcept { return weir::test::try_allocate(size, 0); }
WEIR_REPLACED void* operator new[](size_t size, const nothrow_t&) noexcept { return weir::test::try_allocate(size, 0); }
WEIR_REPLACED void operator delete(void* memory) noexcept { std::free(memory); }
WEIR_REPLACED void operator delete[](void* memory) noexcept { std::free(memory); }
WEIR_REPLACED void operator delete(void* memory, size_t) noexcept { std::free(memory); }
WEIR_REPLACED void operator delete[](void* memory, size_t) noexcept { std::free(memory); }
WEIR_REPLACED void operator delete(void* memory, align_val_t) noexcept { std::free(memory); }
WEIR_REPLACED void operator delete[](void* memory, align_val_t) noexcept { std::free(memory); }
WEIR_REPLACED void operator delete(void* memory, size_t, align_val_t) noexcept { std::free(memory); }
WEIR_REPLACED void operator delete[](void* memory, size_t, align_val_t) noexcept { std::free(memory); }
// clang-format on
