#pragma once

#include <functional>
#include <map>
#include <set>

#include "weir/base/bytes.h"

namespace weir::flowspec {

// Gives keys numbers that rise in their order, and leaves gaps, so that a new key seldom moves others.
// Belongs to one thread.
class Ranking {
 public:
  // The numbers lie between these two, and there must be room for all the keys.
  Ranking(uint32_t below, uint32_t above) : below_(below), above_(above) {}

  // The key's bytes and `number`, where the result goes, must last until it is removed. If `number` is not 0,
  // it is kept where the order allows.
  void add(ByteView key, uint32_t& number);
  void remove(ByteView key);

  // Numbers the new keys, and tells of each key whose number it has set.
  void settle(const std::function<void(ByteView key)>& moved);

 private:
  using Numbers = std::map<ByteView, uint32_t*>;

  void drop_wishes_out_of_order();
  void number_around(Numbers::iterator key, const std::function<void(ByteView)>& moved);

  const uint32_t below_;
  const uint32_t above_;
  Numbers numbers_;
  std::set<ByteView> new_;
  bool has_wishes_ = false;
};

}  // namespace weir::flowspec
