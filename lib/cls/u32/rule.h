#pragma once

#include <map>
#include <string>

#include "weir/cls/u32/match.h"
#include "weir/packet/key.h"

namespace weir::u32 {

// The tag word of the stage's own key. Its low byte is a byte of the packet (see layout.h).
namespace flag {
inline constexpr uint32_t kTagged = 1U << 8;
inline constexpr uint32_t kInTable = 1U << 9;
inline constexpr uint32_t kFamily = tag::kIp | tag::kIpv6;  // as the parser has them
inline constexpr unsigned kReadableShift = 12;              // a bit for each narrow column
}  // namespace flag

// Linked tables go by number, from 1. Origin::Table reads as this; it is zero outside them.
constexpr uint32_t table_word(uint32_t table, unsigned bucket) { return table << 8 | bucket; }

// A match made ready for the packet path. It never changes, so any thread may read it.
struct Rule {
  std::vector<Key> keys;  // all that the rule reads, each place once
  uint16_t flags = 0;
  uint16_t flag_mask = 0;
  uint32_t table = 0;
  uint32_t linked_table = 0;
  std::optional<Link> link;
  // A search that resumes after a failed link must not take this rule if it comes before that link. Other
  // rules need no care: they did not match before, and nothing that they read has changed.
  bool minds_order = false;
};

Rule compile(const Match& match, uint32_t table, uint32_t linked_table);

// Numbers the tables that rules name. Writer thread only.
class TableNumbers {
 public:
  // The empty name is 0. A number is free again once it has been released as often as acquired.
  uint32_t acquire(std::string_view name);
  void release(uint32_t number) noexcept;

 private:
  struct Use {
    uint32_t number;
    size_t count;
  };
  using Names = std::map<std::string, Use, std::less<>>;

  Names names_;
  std::vector<Names::iterator> by_number_;  // less one
  std::vector<uint32_t> free_;              // always has room for every number
};

}  // namespace weir::u32
