// The BPF programs against this kernel's verifier.
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <gmock/gmock.h>

#include <cstring>
#include <iostream>

#include "tests/support/paths.h"
#include "weir/xdp/bpf/settings.h"

namespace weir::test {
namespace {

// The kernel's own limit is a million.
constexpr unsigned kMostVerifiedInstructions = 300'000;

TEST(Program, LoadsWithRoomToSpareFromEachClang) {
  libbpf_set_print([](libbpf_print_level level, const char* format, va_list rest) {
    return level == LIBBPF_WARN ? std::vfprintf(stderr, format, rest) : 0;
  });
  unsigned objects = 0;
  for (const auto& file : std::filesystem::directory_iterator(build_path("tests/guest"))) {
    if (file.path().extension() != ".o") continue;
    ++objects;
    const std::unique_ptr<bpf_object, void (*)(bpf_object*)> object(bpf_object__open(file.path().c_str()),
                                                                    bpf_object__close);
    const weir_settings all_on{.in_bond = 1, .leaves_checksums = 1};
    if (bpf_map* const settings = bpf_object__find_map_by_name(object.get(), ".rodata.settings")) {
      ASSERT_EQ(bpf_map__set_initial_value(settings, &all_on, sizeof all_on), 0);
    }
    ASSERT_EQ(bpf_object__load(object.get()), 0) << file.path();
    bpf_program* program = nullptr;
    bpf_object__for_each_program(program, object.get()) {
      bpf_prog_info info;
      std::memset(&info, 0, sizeof info);
      uint32_t size = sizeof info;
      ASSERT_EQ(bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size), 0);
      std::cout << file.path().stem().native() << ", " << info.name << ": " << info.verified_insns
                << " instructions\n";
      EXPECT_THAT(info.verified_insns,
                  testing::AllOf(testing::Gt(0), testing::Le(kMostVerifiedInstructions)));
    }
  }
  EXPECT_GT(objects, 0);
}

}  // namespace
}  // namespace weir::test
