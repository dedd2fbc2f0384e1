// The benchmarks. Each takes the arguments from its own name on, and returns the exit status.
#pragma once

namespace weir::bench {

int run_lookup(int argc, char** argv);
int run_shapes(int argc, char** argv);
int run_pipeline(int argc, char** argv);
int run_buffers(int argc, char** argv);
int run_switch(int argc, char** argv);
int run_updates(int argc, char** argv);
int run_clash(int argc, char** argv);
int run_conntrack(int argc, char** argv);
int run_balance(int argc, char** argv);
int run_challenge(int argc, char** argv);
int run_route(int argc, char** argv);
int run_fragments(int argc, char** argv);
int run_sets(int argc, char** argv);
int run_sample(int argc, char** argv);
int run_flowspec(int argc, char** argv);
int run_detect(int argc, char** argv);
int run_stream(int argc, char** argv);
int run_xdp(int argc, char** argv);
int run_host(int argc, char** argv);
int run_ovs(int argc, char** argv);
int run_veth(int argc, char** argv);

}  // namespace weir::bench
