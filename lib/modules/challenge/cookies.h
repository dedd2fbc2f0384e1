// A cookie is the acknowledgement number of a challenge, which comes back as the sequence number of a reset.
//
//   bits 0 to 29   a keyed hash of the addresses, the ports and the period, which lasts ten seconds
//   bit 30         the period's lowest bit, so that checking takes one hash
//   bit 31         puts the number before the SYN's own
//
// So the number is always wrong. Linux's NAT passes one that lies behind the window, as a late packet, and
// would drop one that lies ahead.
#pragma once

#include <array>
#include <memory>

#include "weir/modules/challenge/four.h"
#include "weir/modules/challenge/moment.h"
#include "weir/pipeline/arrivals.h"

struct evp_cipher_ctx_st;

namespace weir::challenge {

// Belongs to one worker. All workers have the same key.
class Cookies {
 public:
  using Key = std::array<uint8_t, 16>;

  explicit Cookies(const Key& key);  // throws Error

  // Those of four challenges.
  struct Numbers {
    Four sequence;
    Four acknowledged;
  };

  // First prepare for many SYNs, and then ask for four at a time. `sequences` is by packet.
  void prepare(const Arrivals::KeyColumn* words, PacketMask syns, Moment now) noexcept;
  Numbers for_syns(unsigned first, const uint32_t* sequences) const noexcept {
    const std::array<Four, 4> words = transpose(load_unaligned<std::array<Four, 4>>(&hashes_[first]));
    const Four cookie = (words[0] & kHashBits) | (period_ & 1) << kPeriodShift;
    const Four sequence = load_four(sequences + first);
    return {words[1], sequence - ((sequence - cookie) & uint32_t{INT32_MAX})};
  }

  // Those that carry a cookie of this period or the one before. `sequences` is by packet.
  PacketMask check(const Arrivals::KeyColumn* words, PacketMask resets, const uint32_t* sequences,
                   Moment now) noexcept;

 private:
  using Block = std::array<uint32_t, 4>;
  struct FreeCipher {
    void operator()(evp_cipher_ctx_st* cipher) const;
  };

  static constexpr unsigned kPeriodShift = 30;
  static constexpr uint32_t kHashBits = (1U << kPeriodShift) - 1;

  void hash(const Arrivals::KeyColumn* words, PacketMask packets, PacketMask of_period_before) noexcept;
  void encrypt(Block* blocks, PacketMask packets) noexcept;

  std::unique_ptr<evp_cipher_ctx_st, FreeCipher> cipher_;
  uint32_t period_ = 0;
  Block hashes_[kMaxBurst] = {};
  Block chained_[kMaxBurst] = {};
};

}  // namespace weir::challenge
