#pragma once

#include <memory>

#include "bench/workload.h"

struct rte_acl_ctx;

namespace weir::bench {

// The same rules and trace in DPDK's rte_acl. EAL must be running.
class AclLookup {
 public:
  // By default rte_acl splits the rules over many small tries. Given a size limit, it starts with few large
  // ones.
  enum class Tries : uint8_t { Small, Large };

  // Throws Error if rte_acl cannot build the rules.
  AclLookup(std::span<const ClassBenchRule> rules, std::span<const Header> trace, bool ipv6, Tries tries);

  void load(std::span<const Header> trace);  // in place of the last

  // Times every method that this processor has, at two burst sizes, and keeps the fastest. Returns its time.
  double choose_fastest(std::span<uint32_t> answers);

  // Looks the whole trace up, and leaves each header's rule index plus one, or zero, in `answers`.
  void run(std::span<uint32_t> answers);

  std::string settings;
  double build_seconds = 0;
  size_t table_bytes = 0;

 private:
  std::unique_ptr<rte_acl_ctx, void (*)(rte_acl_ctx*)> context_;
  Tries tries_;
  bool ipv6_;
  std::vector<uint32_t> records_;
  std::vector<const uint8_t*> pointers_;
  size_t burst_ = 64;
};

}  // namespace weir::bench
