// Each path that may accept becomes a pattern with as many of its facts as the key can show. The pattern is
// exact if the program, run on those facts alone, cannot help accepting.
#include "weir/cls/bpf/lowering.h"

#include "weir/cls/bpf/paths.h"

namespace weir::bpf {
namespace {

constexpr size_t kMostProofSteps = 200'000;
constexpr int kMostWindowsOpened = 4;  // by one rule, so that it leaves some for the others

struct Candidate {
  engine::Pattern pattern;
  Facts shown;  // by any frame that fits the pattern
};

class PathLowering {
 public:
  PathLowering(const Facts& path, Candidate& out) : path_(path), out_(out) {}

  void place_fixed_words() {
    uint32_t type_at = kEtherTypeAt;
    for (unsigned tags = 0; tags < kMostTagsSkipped && is_vlan_type(type(type_at)); ++tags) type_at += 4;
    const Family* const family = family_of(type(type_at));
    if (family == nullptr) return;
    const Place network{.offset = type_at + 2};
    if (type_at == kEtherTypeAt) {
      require(kWordTag, {family->number << frame_tag::kFamilyShift, 3U << frame_tag::kFamilyShift});
      show({.offset = type_at}, 2, {type(type_at), 0xffff});
      out_.shown.learn_reach(network);
    } else {
      out_.pattern.partial = true;  // the key does not say how many tags were skipped
    }

    place_bytes(kWordTag, network + family->protocol_at, 1);
    for (unsigned part = 0; part < family->address_words; ++part) {
      place_bytes(static_cast<KeyWord>(kWordSrc0 + 2 * part), network + family->source_at + 4 * part, 4);
      place_bytes(static_cast<KeyWord>(kWordDst0 + 2 * part), network + family->destination_at + 4 * part, 4);
    }
    Place ports = network + kIpv6HeaderBytes;
    if (family == &kIpv4) {
      ports = {{.ip_length_at = static_cast<uint16_t>(network.offset)}, network.offset};
      place_fragment(network + kIpv4FragmentAt);
    }
    if (family != &kArp) {
      place_port(ports, 16);
      place_port(ports + 2, 0);
    }
    for (unsigned bit = 0; bit < family->reaches.size(); ++bit) {
      const Place end = (family->reaches[bit].behind_header ? ports : network) + family->reaches[bit].bytes;
      if (!path_.reaches(end)) continue;
      require(kWordTag, {~0U, 1U << (frame_tag::kReachShift + bit)});
      out_.shown.learn_reach(end);
    }
  }

  // `word_at` gives the word of the window that starts at a place, if there can be one. The last tests come
  // first, since a filter's early ones tend to be those that its neighbours share.
  template <class WordAt>
  void place_windows(WordAt word_at) {
    for (const auto* byte = path_.bytes().end(); byte-- != path_.bytes().begin();) {
      if ((byte->mask & ~out_.shown.bits(byte->place, 1).mask) == 0) continue;
      const Place start = window_around(byte->place);
      if (const std::optional<KeyWord> word = word_at(start)) place_bytes(*word, start, 4);
    }
  }

  bool is_possible() const { return possible_; }

 private:
  // Headers behind Ethernet's have their words at 14, 18 and so on.
  static Place window_around(Place place) {
    if (place.offset >= 2) place.offset -= (place.offset - 2) % 4;
    return place.offset >= 2 ? place : Place{place.anchor, 0};
  }

  uint32_t type(uint32_t at) const {
    const KnownBits known = path_.bits({.offset = at}, 2);
    return known.mask == 0xffff ? known.value : 0;
  }

  void require(KeyWord word, KnownBits bits) {
    possible_ &= out_.pattern.require(word, bits.value, bits.mask);
  }
  void show(Place place, unsigned size, KnownBits bits) { out_.shown.learn_bits(place, size, bits); }

  void place_bytes(KeyWord word, Place place, unsigned size) {
    const KnownBits known = path_.bits(place, size);
    require(word, known);
    show(place, size, known);
  }

  void place_fragment(Place place) {
    const KnownBits known = path_.bits(place, 2);
    if ((known.mask & kIpv4FragmentBits) != kIpv4FragmentBits || (known.value & kIpv4FragmentBits) != 0)
      return;
    require(kWordTag, {0, frame_tag::kLaterFragment});
    show(place, 2, {0, kIpv4FragmentBits});
  }

  void place_port(Place place, unsigned shift) {
    const Interval interval = path_.interval(place, 2);
    if (interval.low > interval.high) {
      possible_ = false;
      return;
    }
    possible_ &= out_.pattern.require_range(shift, interval.low, interval.high);
    out_.shown.learn_interval(place, 2, interval);
    // A range says all that a prefix does, and needs no column.
    const KnownBits known = path_.bits(place, 2);
    if (!std::has_single_bit((~known.mask & 0xffff) + 1))
      require(kWordPorts, {known.value << shift, known.mask << shift});
    show(place, 2, known);
  }

  const Facts& path_;
  Candidate& out_;
  bool possible_ = true;
};

// Whether `wide` fits every key that `narrow` fits, and says as much about it.
bool makes_redundant(const engine::Pattern& wide, const engine::Pattern& narrow) {
  if (wide.partial && !narrow.partial) return false;
  for (unsigned word = 0; word < kKeyWords; ++word) {
    if (((~narrow.mask[word] | (wide.value[word] ^ narrow.value[word])) & wide.mask[word]) != 0) return false;
  }
  for (const uint32_t half : {0xffffU, 0xffff0000U}) {
    if ((wide.low & half) > (narrow.low & half) || (wide.high & half) < (narrow.high & half)) return false;
  }
  return true;
}

void add_unless_redundant(std::vector<engine::Pattern>& patterns, const engine::Pattern& added) {
  for (const engine::Pattern& kept : patterns) {
    if (makes_redundant(kept, added)) return;
  }
  std::erase_if(patterns, [&](const engine::Pattern& kept) { return makes_redundant(added, kept); });
  patterns.push_back(added);
}

constexpr uint32_t kPackedPartial = 1U << 31;

}  // namespace

Lowered::Lowered(ClassicView program, bool from_network, WindowTable& table) {
  WordSet used = 0;
  int opened = 0;
  const auto word_at = [&](Place start) {
    std::optional<KeyWord> word = table.find(start, from_network);
    if (!word && opened++ < kMostWindowsOpened) word = table.open(start, from_network, used);
    if (word) used |= 1U << *word;
    return word;
  };

  std::vector<engine::Pattern> patterns;
  size_t steps = kMostProofSteps;
  for (const Facts& path : accepting_paths(program)) {
    Candidate candidate;
    candidate.pattern.partial = from_network;  // the key does not say whether the packet is IP
    PathLowering lowering(path, candidate);
    if (!from_network) lowering.place_fixed_words();
    lowering.place_windows(word_at);
    if (!lowering.is_possible()) continue;
    candidate.pattern.partial = candidate.pattern.partial || !always_accepts(program, candidate.shown, steps);
    add_unless_redundant(patterns, candidate.pattern);
  }
  for (const engine::Pattern& pattern : patterns) pack(pattern);
  cells_.shrink_to_fit();
}

// The words in use, the columns, the two bounds, and then a value and a mask for each word in use.
void Lowered::pack(const engine::Pattern& pattern) {
  WordSet words = 0;
  for (unsigned word = 0; word < kKeyWords; ++word) words |= WordSet{pattern.mask[word] != 0} << word;
  cells_.insert(cells_.end(),
                {words, pattern.columns | (pattern.partial ? kPackedPartial : 0), pattern.low, pattern.high});
  for (const unsigned word : Bits(words))
    cells_.insert(cells_.end(), {pattern.value[word], pattern.mask[word]});
  windows_ |= words >> kFirstWindowWord << kFirstWindowWord;
  partial_ |= pattern.partial;
}

void Lowered::feed(engine::PatternSink& sink) const {
  for (auto cell = cells_.begin(); cell != cells_.end();) {
    const WordSet words = cell[0];
    engine::Pattern pattern;
    pattern.columns = cell[1] & ~kPackedPartial;
    pattern.partial = (cell[1] & kPackedPartial) != 0;
    pattern.low = cell[2];
    pattern.high = cell[3];
    cell += 4;
    for (const unsigned word : Bits(words)) {
      pattern.value[word] = *cell++;
      pattern.mask[word] = *cell++;
    }
    sink.add(pattern);
  }
}

}  // namespace weir::bpf
