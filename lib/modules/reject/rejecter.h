#pragma once

#include <chrono>
#include <optional>
#include <utility>

#include "weir/base/token_bucket.h"
#include "weir/pipeline/answers.h"
#include "weir/pipeline/burst_hook.h"

namespace weir::reject {

// The rule file's `reject`.
struct Settings {
  uint64_t pps = 1000;  // answers a second from each worker, and as many at once
  bool operator==(const Settings&) const = default;
};

// What a rejected packet gets. The last two are silence.
enum class Answer : uint8_t { TcpReset, PortUnreachable, Prohibited, None, Limited };
inline constexpr std::string_view kAnswerNames[] = {"tcp_reset", "port_unreachable", "prohibited", "none",
                                                    "limited"};
inline constexpr size_t kAnswers = std::size(kAnswerNames);

// Answers the packets that one worker rejects. Belongs to that worker, but any thread may read its counts.
class Rejecter final : public BurstHook {
 public:
  void begin(const Settings& settings) noexcept;

  // Leaves their frames as they are. A trial sends nothing, and knows no limit.
  void reject(Burst& burst, PacketMask packets, const ActionRun& run) noexcept;

  uint64_t count(Answer answer) const noexcept { return counts_[static_cast<size_t>(answer)].get(); }

  // What the last trial's packet got, if it was rejected. It is told only once.
  std::optional<Answer> take_trial() noexcept { return std::exchange(tried_, std::nullopt); }

 private:
  uint64_t pps_ = 0;
  const std::chrono::steady_clock::time_point made_ = std::chrono::steady_clock::now();
  Ticks full_at_ = 0;
  std::optional<Answer> tried_;
  Counter counts_[kAnswers];
};

}  // namespace weir::reject
