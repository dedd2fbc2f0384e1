// Builds users' code as the manual says to. Each returns the output's path, or throws with clang's message.
#pragma once

#include "tests/support/process.h"

namespace weir::test {

std::string compile_bpf(const ScratchDirectory& scratch, const std::string& output, std::string_view source,
                        const std::vector<std::string>& flags = {});
std::string compile_plugin(const ScratchDirectory& scratch, const std::string& output,
                           std::string_view source, const std::vector<std::string>& flags = {});

}  // namespace weir::test
