#pragma once

#include <deque>
#include <string>
#include <vector>

#include "weir/config/rule_text.h"
#include "weir/pipeline/worker.h"

namespace weir::test {

// A policy of one stage, named "stage", that is edited in YAML and asked about frames.
class StageRig final : Observer {
 public:
  explicit StageRig(std::string_view type = "u32");

  // One transaction. A rule takes the place of any with its name.
  std::vector<ChangeError> edit(const std::vector<std::string>& rules,
                                const std::vector<std::string>& deleted = {});
  std::vector<ChangeError> add_encoded(ByteView match);

  // The winning rule's name for each frame, or "none", "aborted" or "malformed". Each frame is copied to
  // memory of exactly its size, so that a sanitizer sees a read past its end.
  std::vector<std::string> winners(const std::vector<Bytes>& frames);
  std::string winner(const Bytes& frame) { return winners({frame})[0]; }

  uint64_t packets(std::string_view rule) const { return policy.find_rule(0, rule)->traffic.packets; }

  Policy policy{{.ports = {"wan"}}};

 private:
  void malformed(unsigned packet, Malformed /*cause*/) noexcept override { seen_[packet] = "malformed"; }
  void looked(unsigned packet, size_t stage, RuleId rule) noexcept override;
  void unmatched(unsigned /*packet*/) noexcept override {}

  const StageType& type_;
  RuleReader reader_;
  Worker worker_{policy, 0, this};
  std::string seen_[kMaxBurst];
};

// A u32 rule's encoding, and the message with which one is refused.
Bytes encode_u32(const std::string& rule);
std::string u32_error(const std::string& rule);

}  // namespace weir::test
