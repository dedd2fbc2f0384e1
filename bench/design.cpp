// weir-bench design: each choice in the data path beside its alternative, with all else the same.
#include <fmt/core.h>
#include <unistd.h>

#include "bench/commands.h"
#include "bench/design_compare.h"
#include "bench/options.h"

namespace weir::bench {

int run_design(int argc, char** argv) {
  namespace po = boost::program_options;
  constexpr double kVethTurns = 5;  // a flood takes a while to settle
  unsigned rounds = 15;
  unsigned milliseconds = 20;
  std::string only;
  bool json = false;
  po::options_description options("Usage: weir-bench design [OPTIONS]");
  auto add = options.add_options();
  add("rounds", po::value(&rounds)->default_value(rounds), "turns that each side gets");
  add("turn", po::value(&milliseconds)->default_value(milliseconds),
      "milliseconds for a turn in memory; one on veth takes five times as long");
  add("only", po::value(&only), "memory, or veth, which needs root");
  add("json", po::bool_switch(&json), "print JSON");
  if (!parse_options(argc, argv, options)) return 0;
  if (rounds == 0 || rounds > 1000) throw InputError("weir-bench: --rounds takes 1 to 1000");
  if (milliseconds == 0 || milliseconds > 1000) throw InputError("weir-bench: --turn takes 1 to 1000");
  if (!only.empty() && only != "memory" && only != "veth")
    throw InputError("weir-bench: --only takes memory or veth");

  Comparisons comparisons(json ? stderr : stdout, rounds);
  if (only != "memory" && ::geteuid() != 0) {
    comparisons.skip("veth", "it needs root");
  } else if (only != "memory") {
    compare_on_veth(comparisons, kVethTurns * milliseconds / 1e3);
  }
  if (only != "veth") compare_in_memory(comparisons, milliseconds / 1e3);
  if (json) fmt::print("{}", comparisons.json());
  return 0;
}

}  // namespace weir::bench
