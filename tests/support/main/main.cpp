// With WEIR_NO_SKIPS in the environment, a test that would skip fails instead.
#include <gtest/gtest.h>

#include <cstdlib>

namespace {

class SkipsFail : public testing::EmptyTestEventListener {
  void OnTestEnd(const testing::TestInfo& test) override {
    if (test.result()->Skipped()) ADD_FAILURE() << "it would skip, and WEIR_NO_SKIPS is set";
  }
};

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  if (std::getenv("WEIR_NO_SKIPS") != nullptr)
    testing::UnitTest::GetInstance()->listeners().Append(new SkipsFail);
  return RUN_ALL_TESTS();
}
