#include "weir/xdp/match_compiler.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "weir/base/error.h"
#include "weir/base/text.h"
#include "weir/packet/encapsulation.h"
#include "weir/packet/ipv6_extensions.h"
#include "weir/packet/kinds.h"
#include "weir/packet/spans.h"

namespace weir {
namespace {

constexpr bool same_word(weir_word in_xdp, KeyWord here) { return unsigned{in_xdp} == unsigned{here}; }
static_assert(same_word(WEIR_WORD_TAG, kWordTag) && same_word(WEIR_WORD_PORTS, kWordPorts) &&
              same_word(WEIR_WORD_SRC, kWordSrc0) && same_word(WEIR_WORD_DST, kWordDst0) &&
              same_word(WEIR_WORD_IP, kWordIp) && same_word(WEIR_WORD_TRANSPORT, kWordTransport) &&
              same_word(WEIR_WORD_LINK, kWordLink) && same_word(WEIR_WORD_VLANS, kWordVlans) &&
              same_word(WEIR_WORD_MPLS, kWordMpls) && same_word(WEIR_WORD_DST_MAC, kWordDstMac) &&
              same_word(WEIR_WORD_SRC_MAC, kWordSrcMac) && same_word(WEIR_WORD_MAC_TAILS, kWordMacTails) &&
              same_word(WEIR_WORD_IN_PORT, kWordInPort) && same_word(WEIR_WORD_LENGTH, kWordLength) &&
              same_word(WEIR_WORD_IP_MORE, kWordIpMore));
static_assert(same_word(WEIR_WORD_NOTES, kWordNotes) && (1U << WEIR_WORDS) - 1 == kAllWords,
              "bpf/parse.h must fill each word of the frame");
static_assert(WEIR_IP_LABEL == ip_more::kLabel && WEIR_IP_DONT_FRAGMENT == ip_more::kDontFragment &&
              WEIR_IP_LAST_FRAGMENT == ip_more::kLastFragment);
static_assert(WEIR_TAG_FRAGMENT == tag::kFragment && WEIR_TAG_FIRST_FRAGMENT == tag::kFirstFragment &&
              WEIR_TAG_IP == tag::kIp && WEIR_TAG_IPV6 == tag::kIpv6 && WEIR_TAG_PORTS == tag::kPorts &&
              WEIR_TAG_TCP == tag::kTcp && WEIR_TAG_ICMP == tag::kIcmp && WEIR_TAG_ARP == tag::kArp);
static_assert(WEIR_LINK_HAS_TYPE == link::kHasType && WEIR_LINK_VLAN == link::kVlan &&
              WEIR_LINK_INNER_VLAN == link::kInnerVlan && WEIR_LINK_MPLS == link::kMpls &&
              WEIR_LINK_PPPOE == link::kPppoe && WEIR_LINK_TAG_KIND_SHIFT == link::kTagKindShift &&
              WEIR_MAX_LABELS == kMaxLabels);
static_assert(WEIR_MAX_EXTENSION_HEADERS == kMaxExtensionHeaders && WEIR_MAX_QUEUES == kMaxQueues);

// Builds from the ends towards the start. Each function takes the tests to go on to, and returns its own
// first.
class MatchCompiler {
 public:
  using Label = uint16_t;

  MatchCompiler(std::span<weir_test> tests, std::span<const std::string> ports, unsigned first = WEIR_MET + 1)
      : tests_(tests), ports_(ports), size_(first) {}

  Label match(ByteView encoded, Label yes, Label no) {
    for (auto fields = terms_by_field(encoded); !fields.empty(); fields.pop_back())
      yes = field(fields.back(), yes, no);
    return yes;
  }

  unsigned size() const { return size_; }

 private:
  Label any_term(std::span<const Term> terms, Label yes, Label no) {
    for (size_t i = terms.size(); i-- > 0;) no = term(terms[i], yes, no);
    return no;
  }

  Label field(std::span<const Term> terms, Label yes, Label no) {
    if (!terms.front().negated) return any_term(terms, yes, no);
    const FieldInfo& info = field_info(terms.front().field);
    const Label meets_none = any_term(terms, no, yes);  // NOLINT(readability-suspicious-call-argument)
    return test(info.presence_word, info.presence_bits, info.presence_bits, info.presence_bits, meets_none,
                no);
  }

  // Takes the slice's bits off the low end of `value`, and puts them where the key has them.
  static uint32_t take(FieldValue& value, KeySlice slice) {
    const uint32_t part = static_cast<uint32_t>(value & low_bits(slice.bits)) << slice.shift;
    value >>= slice.bits;
    return part;
  }

  Label test(KeyWord word, uint32_t mask, uint32_t low, uint32_t high, Label yes, Label no) {
    if (low == 0 && high >= mask) return yes;
    if (size_ == tests_.size()) {
      throw InputError(fmt::format("host: too large for XDP; keep it to {} entries, lists multiplied out",
                                   kMaxHostEntries));
    }
    tests_[size_] = {word, mask, low, high - low, yes, no};
    return static_cast<Label>(size_++);
  }

  Label masked(std::span<const KeySlice> slices, FieldValue value, FieldValue mask, Label yes, Label no) {
    for (const KeySlice slice : slices) {
      const uint32_t part = take(value, slice);
      yes = test(slice.word, take(mask, slice), part, part, yes, no);
    }
    return yes;
  }

  // Goes three ways on how the field compares with `value`: the most significant slice that differs decides.
  Label compare(std::span<const KeySlice> slices, FieldValue value, Label less, Label equal, Label greater) {
    for (const KeySlice slice : slices) {
      const uint32_t part = take(value, slice);
      const Label not_greater = test(slice.word, slice.mask(), part, part, equal, less);
      equal = test(slice.word, slice.mask(), 0, part, not_greater, greater);
    }
    return equal;
  }

  Label range(std::span<const KeySlice> slices, FieldValue low, FieldValue high, Label yes, Label no) {
    if (slices.size() > 1) {
      const Label not_above = compare(slices, high, yes, yes, no);
      return compare(slices, low, no, not_above, not_above);
    }
    return test(slices[0].word, slices[0].mask(), take(low, slices[0]), take(high, slices[0]), yes, no);
  }

  FieldValue port_index(std::string_view name) const {
    const auto found = std::find(ports_.begin(), ports_.end(), name);
    if (found == ports_.end())
      throw InputError(fmt::format("host: there is no port {}", quote_for_message(name)));
    return found - ports_.begin();
  }

  Label term(const Term& term, Label yes, Label no) {
    const FieldInfo& info = field_info(term.field);
    const std::vector<KeySlice> slices(term.slices().rbegin(), term.slices().rend());  // the lowest first
    if (term.form == Term::Form::Name) {
      yes = masked(slices, port_index(term.name), low_bits(term.bits()), yes, no);
    } else if (term.form == Term::Form::Range) {
      yes = range(slices, term.first, term.second, yes, no);
    } else {
      yes = masked(slices, term.first, term.second, yes, no);
    }
    const uint32_t family = info.syntax == Syntax::IpAddress ? tag::kIpv6 : 0;
    const uint32_t present = info.presence_bits | (term.ipv6 ? family : 0);
    return test(info.presence_word, info.presence_bits | family, present, present, yes, no);
  }

  std::span<weir_test> tests_;
  std::span<const std::string> ports_;
  unsigned size_;
};

// Marks the values that the match may take in `field`, by their first 16 bits. False if it has no such field,
// or negates it.
bool mark_screen(std::span<uint8_t> screen, ByteView match, Field field) {
  bool found = false;
  Term term;
  for (TermReader reader(match); reader.next(term);) {
    if (term.field != field || term.negated) continue;
    const unsigned shift = term.bits() - 16 + WEIR_SCREEN_SHIFT;
    const auto first = static_cast<size_t>(term.first >> shift);
    std::fill_n(&screen[first], static_cast<size_t>(term.highest() >> shift) - first + 1, 1);
    found = true;
  }
  return found;
}

void add_to_screen(weir_host_table& table, ByteView match) {
  const PacketKinds met = kinds_meeting(match) & kinds::kWhole & kinds::kBare;
  for (const unsigned tcp : {0, 1}) {
    if ((met & (tcp != 0 ? kinds::kTcp : kinds::kUdpOrSctp)) == 0) continue;
    const std::span<uint8_t> ports = table.ports[tcp];
    if (!mark_screen(ports, match, Field::DstPort) && !mark_screen(table.sources, match, Field::SrcIp))
      std::fill(ports.begin(), ports.end(), 1);
  }
}

}  // namespace

std::unique_ptr<weir_host_table> compile_host(const HostSpec& host, std::span<const std::string> ports) {
  auto table = std::make_unique<weir_host_table>();
  MatchCompiler compiler(table->tests, ports);
  MatchCompiler::Label start = WEIR_NOT_MET;
  for (size_t i = host.matches.size(); i-- > 0;) start = compiler.match(host.matches[i], WEIR_MET, start);
  table->start = start;
  for (const Bytes& match : host.matches) add_to_screen(*table, match);
  return table;
}

std::vector<uint32_t> compile_matches(std::span<const ByteView> matches, std::span<const std::string> ports,
                                      std::span<weir_test> tests, unsigned first) {
  MatchCompiler compiler(tests, ports, first);
  std::vector<uint32_t> starts;
  for (const ByteView match : matches) starts.push_back(compiler.match(match, WEIR_MET, WEIR_NOT_MET));
  return starts;
}

std::optional<uint32_t> add_alternative(ByteView match, std::span<const std::string> ports,
                                        std::span<weir_test> tests, uint32_t start, unsigned& size) {
  MatchCompiler compiler(tests, ports, size);
  try {
    start = compiler.match(match, WEIR_MET, static_cast<MatchCompiler::Label>(start));
  } catch (const InputError&) {
    return std::nullopt;
  }
  size = compiler.size();
  return start;
}

}  // namespace weir
