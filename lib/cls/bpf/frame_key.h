// The bpf stage's own key. The parser's will not do: it looks behind tags and extension headers and checks
// lengths, where a filter reads fixed offsets. Each word here is simply some bytes of the frame, with zero
// for those that the frame lacks.
//
// The tag, the ports and the addresses hold what most filters test, from places that depend on the EtherType.
// The other words are windows, which the stage opens on whatever else its rules test.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "weir/cls/bpf/facts.h"
#include "weir/packet/burst.h"

namespace weir::bpf {

inline constexpr uint32_t kEtherTypeAt = 12;
inline constexpr unsigned kMostTagsSkipped = 2;
constexpr bool is_vlan_type(uint32_t type) { return type == 0x8100 || type == 0x88a8 || type == 0x9100; }

// The bits of kWordTag.
namespace frame_tag {
inline constexpr uint32_t kLaterFragment = 1U << 8;
inline constexpr unsigned kFamilyShift = 9;  // two bits; zero behind a VLAN tag
inline constexpr unsigned kReachShift = 11;  // one bit for each of Family::reaches
}  // namespace frame_tag

// Where a kind of frame has the fixed words, counted from its network header.
struct Family {
  struct Reach {
    bool behind_header;  // counted from the ports
    uint32_t bytes;
  };

  uint32_t number;
  int protocol_at;  // the low byte of the tag
  uint32_t source_at;
  uint32_t destination_at;
  unsigned address_words;
  std::array<Reach, 5> reaches;  // the lengths that the commonest filters need
};
inline constexpr uint32_t kIpv4FragmentAt = 6;
inline constexpr uint32_t kIpv4FragmentBits = 0x1fff;
inline constexpr uint32_t kIpv6HeaderBytes = 40;
inline constexpr Family kIpv4{1,  9, 12,
                              16, 1, {{{false, 10}, {false, 16}, {false, 20}, {true, 2}, {true, 4}}}};
inline constexpr Family kIpv6{2, 6, 8, 24, 4, {{{false, 7}, {false, 24}, {false, 40}, {true, 2}, {true, 4}}}};
// The last byte of the EtherType tells ARP from RARP.
inline constexpr Family kArp{3,  -1, 14,
                             24, 1,  {{{false, 8}, {false, 18}, {false, 28}, {false, 28}, {false, 28}}}};

constexpr const Family* family_of(uint32_t type) {
  return type == 0x0800                     ? &kIpv4
         : type == 0x86dd                   ? &kIpv6
         : type == 0x0806 || type == 0x8035 ? &kArp
                                            : nullptr;
}

// Four bytes of the frame in one of the words from kFirstWindowWord up.
struct Window {
  Place place;
  bool from_network = false;  // the data starts at the parser's network header
  KeyWord word = kWordTag;
};
inline constexpr unsigned kFirstWindowWord = kWordDst3 + 1;

// The windows of one stage. Writer thread only; a classifier takes a copy of those that are open.
class WindowTable {
 public:
  // The word of the window that starts at `place`.
  std::optional<KeyWord> find(Place place, bool from_network) const;
  // Takes a word that no rule holds and that is not in `keep`. The window closes unless a rule then holds it.
  std::optional<KeyWord> open(Place place, bool from_network, WordSet keep);

  void hold(WordSet words) noexcept;
  void release(WordSet words) noexcept;
  std::vector<Window> held() const;

 private:
  std::array<Window, kKeyWords> windows_;
  std::array<size_t, kKeyWords> holders_{};
};

void extract_keys(const Burst& burst, PacketMask packets, std::span<const Window> windows,
                  KeyColumns& keys) noexcept;

}  // namespace weir::bpf
