// The live tests' three hosts, joined by a guest's cards in place of veths.
#pragma once

#include "tests/live/rig/lab.h"

namespace weir::test {

struct Card {
  unsigned number = 0;  // as in boot.sh
  std::string mode;     // that `auto` should get
  unsigned queues = 2;
};
inline void PrintTo(const Card& card, std::ostream* out) { *out << card.mode; }

inline const Card kVirtio{1, "native"};
inline const Card kFixedVirtio{2, "generic"};
inline const Card kZeroCopyVirtio{3, "zero-copy"};
inline const Card kIgb{4, "zero-copy"};
inline constexpr unsigned kHubVirtio = 5;

class Cards : public Lab, public testing::WithParamInterface<Card> {
 protected:
  void cable(const std::string& iface, const Host& to, const std::string& peer) override;
  void TearDown() override;

  // Pulls out the cable of `wan` (0) or `lan` (1), or plugs it in.
  static void set_cable(unsigned cable, bool plugged);
  void wait_for_links(unsigned ports = 2);

 private:
  struct Lent {
    const Namespace* space;
    std::string name;
    std::string home_name;
    std::string mac;
  };
  void lend(const std::string& mac, const Namespace& to, const std::string& name);

  std::vector<Lent> lent_;
};

}  // namespace weir::test
