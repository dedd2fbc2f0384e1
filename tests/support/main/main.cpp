// With WEIR_NO_SKIPS in the environment, a test that would skip fails instead. The secrets of code under
// test follow --gtest_random_seed, so that a failure can be repeated.
#include <gtest/gtest.h>

#include <cstdlib>
#include <mutex>
#include <random>
#include <span>

namespace {

class SkipsFail : public testing::EmptyTestEventListener {
  void OnTestEnd(const testing::TestInfo& test) override {
    if (test.result()->Skipped()) ADD_FAILURE() << "it would skip, and WEIR_NO_SKIPS is set";
  }
};

}  // namespace

// The linker puts this in the place of getrandom.
extern "C" ssize_t __wrap_getrandom(uint8_t* bytes, size_t size, unsigned /*flags*/) {
  static std::mutex mutex;
  static std::mt19937 random(GTEST_FLAG_GET(random_seed));
  const std::lock_guard lock(mutex);
  for (uint8_t& byte : std::span(bytes, size)) byte = static_cast<uint8_t>(random());
  return static_cast<ssize_t>(size);
}

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  if (std::getenv("WEIR_NO_SKIPS") != nullptr)
    testing::UnitTest::GetInstance()->listeners().Append(new SkipsFail);
  return RUN_ALL_TESTS();
}
