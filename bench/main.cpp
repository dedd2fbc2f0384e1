#include <fmt/core.h>

#include <string_view>

#include "bench/commands.h"
#include "weir/base/error.h"
#include "weir/base/heap.h"

namespace {

struct Command {
  std::string_view name;
  int (*run)(int, char**);
  std::string_view summary;
};

constexpr Command kCommands[] = {
    {"lookup", weir::bench::run_lookup, "the lookup engine beside rte_acl"},
    {"shapes", weir::bench::run_shapes, "lists, nested prefixes and odd masks, loaded at once and in tens"},
    {"pipeline", weir::bench::run_pipeline, "the real weir beside dpdk-testpmd, in memory"},
    {"buffers", weir::bench::run_buffers, "the layouts of buffers beside DPDK's usual one, on a model ring"},
    {"switch", weir::bench::run_switch, "what rewrites and tunnels cost, and what the flow cache saves"},
    {"conntrack", weir::bench::run_conntrack, "the memory and the rates of a million tracked connections"},
    {"balance", weir::bench::run_balance, "the load balancer beside plain TX, and its table rebuilds"},
    {"challenge", weir::bench::run_challenge, "challenging every SYN, beside plain TX"},
    {"fragments", weir::bench::run_fragments, "other traffic beside a flood of lone fragments"},
    {"route", weir::bench::run_route, "routing by a million of the kernel's routes, beside plain forwarding"},
    {"updates", weir::bench::run_updates, "rule changes through the control socket, beside tc, nft and OVS"},
    {"clash", weir::bench::run_clash, "the three stage types against the number of rules, and beside tc"},
    {"sets", weir::bench::run_sets, "loading and looking up block lists, beside rte_fib"},
    {"sample", weir::bench::run_sample, "what a capture of one packet in 1,000 costs the pipeline"},
    {"flowspec", weir::bench::run_flowspec, "how soon FlowSpec routes from BIRD are in force"},
    {"detect", weir::bench::run_detect, "what a flood detector costs the real weir, quiet and in a flood"},
    {"stream", weir::bench::run_stream, "what the sample stream and sFlow cost the real weir"},
    {"xdp", weir::bench::run_xdp, "early drop beside xdp-filter, and what it costs a commit"},
    {"host", weir::bench::run_host, "a web server's own traffic behind weir, beside nftables"},
    {"ovs", weir::bench::run_ovs, "forwarding on veth, beside Open vSwitch with AF_XDP"},
    {"veth", weir::bench::run_veth, "rates and latency on veth, beside dpdk-testpmd with AF_XDP"},
};

int print_usage(std::FILE* out, int status) {
  fmt::print(out, "Usage: weir-bench COMMAND [--json] [--help] ...\n\n");
  for (const Command& command : kCommands) fmt::print(out, "  {:<11}{}\n", command.name, command.summary);
  return status;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view name = argc > 1 ? argv[1] : "";
  if (name == "--help" || name == "-h") return print_usage(stdout, 0);
  weir::give_back_large_blocks();  // as the daemon does
  try {
    for (const Command& command : kCommands) {
      if (command.name == name) return command.run(argc - 1, argv + 1);
    }
    return print_usage(stderr, 2);
  } catch (const weir::InputError& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 2;
  } catch (const std::exception& error) {
    fmt::print(stderr, "weir-bench: {}\n", error.what());
    return 1;
  }
}
