// The commands that parse or run rules themselves. That takes the engine, and with it DPDK, so weirctl hands
// them to the program in this folder.
#pragma once

#include "weir/cli/daemon.h"

namespace weirctl {

// Only weirctl-engine has these two.
int run_batch(const Arguments& arguments);
int explain_packet(const Arguments& arguments);

inline Command batch_command(int (*run)(const Arguments&)) {
  return {.name = "batch",
          .usage = "FILE",
          .help =
              "Make the changes in a file of JSON lines: all of them, or none.\n"
              "FILE may be - for stdin. The ops are add, replace, put and del. For example:\n\n"
              R"(  {"op":"add","stage":"edge","rule":{"name":"r8","match":{"dst_port":23},"verdict":"drop"}})"
              "\n"
              R"(  {"op":"del","stage":"edge","name":"r7"})",
          .least_words = 1,
          .most_words = 1,
          .options = {{"if-exists", "", "deleting an absent rule is no error"},
                      {"ttl", "DURATION", "delete the rules after this long, where a line has no \"ttl\""},
                      {"dry-run", "", "find the errors, and change nothing"},
                      kJsonOption},
          .run = run};
}

inline Command explain_command(int (*run)(const Arguments&)) {
  return {.name = "explain",
          .usage = "[FIELD=VALUE...]",
          .help =
              "Show what the rules do with one packet.\nIt changes no counter. For example:\n\n"
              "  weirctl explain src_ip=192.0.2.1 ip_proto=tcp dst_port=443\n"
              "  weirctl explain --config rules.yaml --capture attack.pcap --frame 17",
          .most_words = SIZE_MAX,
          .options = {{"hex", "BYTES", "the packet is this Ethernet frame"},
                      {"capture", "FILE", "the packet is in this pcap or pcapng file"},
                      {"frame", "NUMBER", "which frame of the capture, from 1 (default 1)"},
                      {"in-port", "NAME", "the port that it comes in on (default the first)"},
                      {"queue", "NUMBER", "the queue that it comes in on (default 0)"},
                      {"config", "FILE", "ask this rule file instead of the daemon"},
                      kJsonOption},
          .run = run};
}

}  // namespace weirctl
