// With WEIR_NO_SKIPS in the environment, a test that would skip fails instead, unless all it lacks is sample
// data.
#include <gtest/gtest.h>

#include <cstdlib>
#include <string_view>

namespace {

bool lacks_sample_data(const testing::TestResult& result) {
  return std::string_view(result.GetTestPartResult(0).message()).starts_with("no sample data");
}

class SkipsFail : public testing::EmptyTestEventListener {
  void OnTestEnd(const testing::TestInfo& test) override {
    if (test.result()->Skipped() && !lacks_sample_data(*test.result()))
      ADD_FAILURE() << "it would skip, and WEIR_NO_SKIPS is set";
  }
};

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  if (std::getenv("WEIR_NO_SKIPS") != nullptr)
    testing::UnitTest::GetInstance()->listeners().Append(new SkipsFail);
  return RUN_ALL_TESTS();
}
