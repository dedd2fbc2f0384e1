#include "tests/support/compilers.h"

#include "tests/support/paths.h"
#include "weir/base/error.h"

namespace weir::test {
namespace {

std::string run_clang(const std::string& output, std::string_view source,
                      std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(),
                   {WEIR_CLANG, "-O2", "-Wall", "-Werror", "-I", build_path("include"), "-o", output});
  arguments.insert(arguments.end(), {"-x", "c", "-"});
  const Outcome outcome = run(arguments, source);
  if (outcome.status != 0) throw Error(outcome.err);
  return output;
}

}  // namespace

std::string compile_bpf(const ScratchDirectory& scratch, const std::string& output, std::string_view source,
                        const std::vector<std::string>& flags) {
  std::vector<std::string> arguments = {"-target", "bpf", "-c"};
  arguments.insert(arguments.end(), flags.begin(), flags.end());
  return run_clang(scratch.path(output), source, arguments);
}

std::string compile_plugin(const ScratchDirectory& scratch, const std::string& output,
                           std::string_view source, const std::vector<std::string>& flags) {
  std::vector<std::string> arguments = {"-shared", "-fPIC"};
  arguments.insert(arguments.end(), flags.begin(), flags.end());
  return run_clang(scratch.path(output), source, arguments);
}

}  // namespace weir::test
