#include "tests/xdp/samples.h"

#include <algorithm>
#include <map>
#include <memory>

#include "tests/support/frames.h"
#include "tests/support/terms.h"
#include "weir/packet/parser.h"

namespace weir::test {
namespace {

constexpr size_t kShortestTestRun = 14;  // the kernel runs no program on less

class FrameMaker {
 public:
  explicit FrameMaker(std::mt19937& random) : random_(random) {}

  Bytes frame() {
    EthernetHeader header{.dst = mac(), .src = mac()};
    for (unsigned tags = pick({0, 0, 0, 0, 0, 1, 1, 2, 2, 3}); tags > 0; --tags)
      header.vlans.push_back(random_());
    Bytes bytes = ethernet(network(), header);
    if (!header.vlans.empty() && one_in(8)) bytes[12] = static_cast<char>(0x91);
    if (one_in(6)) bytes += noise(pick({1, 20, 1500}));
    if (one_in(6))
      bytes.resize(
          std::max<size_t>(kShortestTestRun, bytes.size() - random_() % std::min<size_t>(bytes.size(), 50)));
    while (one_in(4))
      bytes[random_() % std::min<size_t>(bytes.size(), 90)] = one_in(2) ? '\0' : static_cast<char>(random_());
    return bytes;
  }

 private:
  bool one_in(unsigned times) { return random_() % times == 0; }
  unsigned pick(std::initializer_list<unsigned> choices) {
    return choices.begin()[random_() % choices.size()];
  }
  uint64_t mac() { return uint64_t{pick({2, 0xffff})} << 32 | random_() % 3 << 16 | random_() % 3; }
  uint8_t byte() { return random_(); }
  uint32_t label() { return one_in(3) ? 0 : random_() & 0xfffff; }
  std::string address4() { return "192.0.2." + std::to_string(random_() % 256); }
  std::string address6() {
    const auto part = [&] { return std::to_string(random_() % 3); };
    return "2001:" + part() + ":0:" + part() + ":0:" + part() + ":0:" + part();
  }
  Bytes noise(size_t size) {
    Bytes bytes(size, '\0');
    for (char& one : bytes) one = static_cast<char>(random_());
    return bytes;
  }

  Layer transport() {
    switch (random_() % 7) {
      case 0:
        return udp(random_(), random_(), noise(pick({0, 9})));
      case 1:
        return sctp(random_(), random_());
      case 2:
        return icmp(byte(), byte());
      case 3:
        return icmpv6(byte(), byte());
      case 4:
        return {pick({6, 17, 132, 1, 58, 47, 50}), noise(random_() % 24)};
      default:
        return tcp(random_(), random_(), random_() & 0xfff);
    }
  }

  Layer extensions(Layer inner) {
    for (unsigned count = pick({0, 0, 0, 1, 1, 2, 3, 7, 8, 9}); count > 0; --count) {
      const unsigned type = pick({0, 43, 44, 51, 60});
      if (type == 44) {
        inner = ipv6_fragment(pick({0, 0, 0, 185}), one_in(2), inner);
        continue;
      }
      const unsigned length = random_() % 4;
      const size_t size = type == 51 ? (length + 2) * 4 : (length + 1) * 8;
      inner = {type, big_endian(inner.type << 8 | length, 2) + noise(size - 2) + inner.bytes};
    }
    return inner;
  }

  // As segmentation offload leaves it: no length, in a frame that may or may not be long enough to excuse
  // that.
  Layer perhaps_unsized(Layer packet, size_t length_at) {
    if (!one_in(12)) return packet;
    packet.bytes.replace(length_at, 2, 2, '\0').resize(1498 + random_() % 16);
    return packet;
  }

  Layer encapsulated(Layer inner) {
    if (one_in(5)) inner.bytes += noise(pick({1, 9}));
    const bool labelled = one_in(2);
    for (unsigned count = labelled ? pick({1, 1, 1, 2, 3, 16, 17}) : 0; count > 0; --count)
      inner = mpls(random_() & 0xfffff, inner);
    return labelled && !one_in(6) ? inner : pppoe(random_() % 4, inner, one_in(3));
  }

  Layer network() {
    switch (random_() % 12) {
      case 0:
        return arp(random_() % 4, address4(), address4());
      case 1:
      case 10:
      case 11:
        return encapsulated(network());
      case 2:
        return {pick({46, 0x5ff, 0x600, 0x88cc, 0x8848, 0x8864, 0x806}), noise(random_() % 40)};
      case 3:
      case 4:
      case 5:
        return perhaps_unsized(
            ipv6(extensions(transport()), {address6(), address6(), byte(), byte(), label()}), 4);
      default:
        const auto fragment =
            static_cast<uint16_t>(pick({0, 0, 0, 0x4000, 0x2000, 0x2001, 185, 0x4001, 0x8000}));
        return perhaps_unsized(
            ipv4(transport(), {address4(), address4(), byte(), byte(), fragment, noise(pick({0, 0, 4, 40}))}),
            2);
    }
  }

  std::mt19937& random_;
};

bool term_holds(const Term& term, const std::optional<FieldReading>& field) {
  if (!field || field->ipv6 != term.ipv6) return false;
  if (term.form == Term::Form::Name) return kSamplePorts.at(field->value) == term.name;
  if (term.form == Term::Form::Range) return term.first <= field->value && field->value <= term.second;
  return (field->value & term.second) == term.first;
}

}  // namespace

Sample::Sample(Bytes bytes, PortIndex port) : frame(std::move(bytes)) {
  const auto burst = std::make_unique<Burst>();
  burst->size = 1;
  burst->in_port = port;
  burst->set_frame(0, reinterpret_cast<uint8_t*>(frame.data()), frame.size(), frame.size());
  Malformed causes[kMaxBurst];
  malformed = parse_burst(*burst, 1, kAllWords, causes) != 0;
  const auto word = [&](KeyWord which) { return burst->key.word[which][0]; };
  for (unsigned i = 0; i < kFieldCount && !malformed; ++i) {
    const FieldInfo& info = kFields[i];
    if (is_note(info.id) || (word(info.presence_word) & info.presence_bits) != info.presence_bits) continue;
    FieldReading& field = fields[i].emplace();
    field.ipv6 = info.syntax == Syntax::IpAddress && (word(kWordTag) & tag::kIpv6) != 0;
    for (const KeySlice& slice : info.slices) {
      field.value = field.value << slice.bits | (word(slice.word) >> slice.shift & low_bits(slice.bits));
      if (info.syntax == Syntax::IpAddress && !field.ipv6) break;
    }
  }
}

bool Sample::meets(ByteView match) const {
  std::map<Field, bool> holds;
  TermReader reader(match);
  for (Term term; reader.next(term);) {
    const std::optional<FieldReading>& field = fields[static_cast<unsigned>(term.field)];
    if (term.negated && (!field || term_holds(term, field))) return false;
    holds[term.field] |= term.negated || term_holds(term, field);
  }
  return !malformed &&
         std::all_of(holds.begin(), holds.end(), [](const auto& field) { return field.second; });
}

Bytes random_frame(std::mt19937& random) { return FrameMaker(random).frame(); }

Term term_near(const Sample& sample, Field field, std::mt19937& random) {
  if (field == Field::InPort)
    return {.field = field, .form = Term::Form::Name, .name = kSamplePorts[random() % 2]};
  const FieldReading& reading = *sample.fields[static_cast<unsigned>(field)];
  Term term{.field = field, .form = static_cast<Term::Form>(random() % 3), .ipv6 = reading.ipv6};
  const FieldValue all = low_bits(term.bits());
  const auto distance = [&] { return random() % 3 == 0 ? 0 : FieldValue{1} << random() % term.bits(); };
  const FieldValue centre = (reading.value + (random() % 4 == 0 ? random() % 3 : 1) - 1) & all;
  term.first = centre;
  if (term.form == Term::Form::Masked) {
    for (int part = 0; part < 4; ++part) term.second = (term.second << 32 | random()) & all;
    term.first ^= random() % 2 == 0 ? distance() : 0;
  } else if (term.form == Term::Form::Range) {
    term.first = centre - std::min(centre, distance());
    term.second = centre + std::min(all - centre, distance());
  }
  return on_all_bits(term);
}

}  // namespace weir::test
