// tc's pedit writes at offsets, whatever lies there, and weir's `set` writes fields. The two agree where the
// filter makes sure of the headers.
#include <fmt/core.h>
#include <netinet/in.h>

#include <algorithm>

#include "weir/base/text.h"
#include "weir/import/tc/filter.h"
#include "weir/import/tc/filter_signs.h"
#include "weir/packet/ether.h"
#include "weir/packet/term_text.h"

namespace weir::tc {
namespace {

struct EditedField {
  std::string_view header;
  std::string_view name;
  Field field;
  unsigned bits;
};

constexpr EditedField kEditedFields[] = {
    {"eth", "dst", Field::DstMac, 48},    {"eth", "src", Field::SrcMac, 48},
    {"ip", "src", Field::SrcIp, 32},      {"ip", "dst", Field::DstIp, 32},
    {"ip", "tos", Field::IpTos, 8},       {"ip", "dsfield", Field::IpTos, 8},
    {"ip", "ttl", Field::IpTtl, 8},       {"ip6", "src", Field::SrcIp, 128},
    {"ip6", "dst", Field::DstIp, 128},    {"ip6", "traffic_class", Field::IpTos, 8},
    {"ip6", "hoplimit", Field::IpTtl, 8}, {"ip6", "flow_lbl", Field::Ipv6Label, 20},
    {"tcp", "sport", Field::SrcPort, 16}, {"tcp", "dport", Field::DstPort, 16},
    {"tcp", "flags", Field::TcpFlags, 8}, {"udp", "sport", Field::SrcPort, 16},
    {"udp", "dport", Field::DstPort, 16}};

// What `munge offset` can reach, by where each starts from an IPv4 header.
constexpr std::pair<int, const EditedField*> kFieldsByOffset[] = {
    {-14, &kEditedFields[0]}, {-8, &kEditedFields[1]}, {12, &kEditedFields[2]},
    {16, &kEditedFields[3]},  {1, &kEditedFields[4]},  {8, &kEditedFields[6]}};

class PeditParser {
 public:
  PeditParser(Arguments& arguments, Effect& effect) : arguments_(arguments), effect_(effect) {}

  void parse() {
    is_extended_ = arguments_.take("ex");
    if (!arguments_.take("munge")) arguments_.refuse_next("a part of pedit");
    do {
      arguments_.take("offset") ? by_offset() : by_name();
    } while (arguments_.take("munge"));
  }

 private:
  void by_name() {
    const std::string_view header = arguments_.next("a header");
    if (header != "ip" && !is_extended_) arguments_.fail("tc takes this header only after `pedit ex`");
    const std::string_view name = arguments_.next("a field");
    if (header == "ip" && is_among(name, {"sport", "dport"}))
      arguments_.fail(
          "tc writes this behind 20 bytes, whatever the header's length; use `pedit ex munge tcp` or `udp`");
    const auto* const found = std::ranges::find_if(
        kEditedFields, [&](const EditedField& each) { return each.header == header && each.name == name; });
    if (found == std::end(kEditedFields))
      arguments_.fail(fmt::format("weir cannot set this field of {}", quote_for_message(header)));
    note_needs(*found);
    if (found->field == Field::IpTtl && is_extended_ && take_decrement())
      return effect_.actions.push_back("dec_ttl");
    // tc's own mask for the flow label lacks its top bit.
    set(*found, found->bits, 0, found->field == Field::Ipv6Label ? 0x7ffff : low_bits(found->bits), true);
  }

  void by_offset() {
    const int start = arguments_.offset();
    const int size = arguments_.take_exact("u32")   ? 4
                     : arguments_.take_exact("u16") ? 2
                     : arguments_.take_exact("u8")  ? 1
                                                    : 0;
    if (size == 0) arguments_.refuse_next("a size for pedit");
    for (const auto& [first, edited] : kFieldsByOffset) {
      const int behind = first + static_cast<int>(edited->bits) / 8 - (start + size);
      if (start < first || behind < 0 || (start & 3) + size > 4) continue;
      note_needs(*edited);
      return set(*edited, 8 * size, 8 * behind, low_bits(8 * size), false);
    }
    arguments_.fail(
        "by offset, weir sets only the MAC addresses and IPv4's addresses, TOS and TTL, one at a time");
  }

  bool take_decrement() {
    if (arguments_.take("decrement")) return true;
    if (!arguments_.take("add")) return false;
    if (arguments_.number("a number", Base::AsInC, 0xff) != 0xff)
      arguments_.fail("weir can only count a TTL down by one, which is `add 255`");
    return true;
  }

  FieldValue value_of(const EditedField& edited, unsigned bits, bool is_named) {
    const Syntax syntax = is_named ? field_info(edited.field).syntax : Syntax::Number;
    if (syntax == Syntax::Mac) return arguments_.to_mac(arguments_.next("a MAC address"));
    if (syntax != Syntax::IpAddress)
      return arguments_.number("a value", Base::AsInC, static_cast<uint32_t>(low_bits(bits)));
    const Prefix prefix = arguments_.prefix(bits == 128);
    if (prefix.mask != low_bits(bits))
      arguments_.fail("tc ignores this prefix length; write `retain` with a mask");
    return prefix.address;
  }

  // The command is for `bits` of the field, `shift` up from its low end.
  void set(const EditedField& edited, unsigned bits, unsigned shift, FieldValue mask, bool is_named) {
    FieldValue value = 0;
    if (arguments_.take("set")) {
      value = value_of(edited, bits, is_named);
    } else if (!arguments_.take("clear")) {
      arguments_.refuse_next("a command of pedit, but only set, clear, and decrement for a TTL");
    }
    if (bits <= 32 && arguments_.take("retain"))
      mask = arguments_.number("a mask", Base::AsInC, static_cast<uint32_t>(low_bits(bits)));
    Term term{edited.field, Term::Form::Masked, edited.bits == 128, (value & mask) << shift, mask << shift};
    if (term.second == low_bits(term.bits())) term.form = Term::Form::Exact;
    effect_.actions.push_back(
        fmt::format("{{set: {{{}: {}}}}}", field_info(edited.field).name, print_term(term)));
  }

  void note_needs(const EditedField& edited) {
    Edits& edits = effect_.edits;
    edits.ipv4 |= edited.header == "ip";
    edits.ipv6 |= edited.header == "ip6";
    edits.ports |= edited.field == Field::SrcPort || edited.field == Field::DstPort;
    edits.tcp |= edited.field == Field::TcpFlags;
    edits.spoils_checksum |= edited.header != "eth" && (edited.header != "ip6" || edited.bits == 128);
  }

  Arguments& arguments_;
  Effect& effect_;
  bool is_extended_ = false;
};

// The Ethernet type and the IP protocol of all that a filter selects; zero for what it leaves open.
std::pair<uint32_t, uint32_t> selected_headers(const Filter& filter, uint16_t protocol) {
  const auto exactly = [&](Field field) -> uint32_t {
    const auto found = filter.flower.terms.find(field);
    return found != filter.flower.terms.end() ? static_cast<uint32_t>(found->second.first) : 0;
  };
  // The kernel takes only one tag off, so behind two its offsets start at the second.
  if (filter.flower.fewest_tags > 1) return {0, 0};
  if (filter.flower.terms.contains(Field::EthType)) return {exactly(Field::EthType), exactly(Field::IpProto)};
  const auto [at, shift] = protocol == ether::kIpv6 ? std::pair(4, 8) : std::pair(8, 16);
  for (const u32::Key& key : filter.u32.keys) {
    if (key.place.origin == u32::Origin::Network && key.place.at == at && (key.mask >> shift & 0xff) == 0xff)
      return {protocol, key.value >> shift & 0xff};
  }
  return {protocol, 0};
}

}  // namespace

void parse_pedit(Arguments& arguments, Effect& effect) {
  PeditParser(arguments, effect).parse();
  effect.edits.any = true;
}

void parse_csum(Arguments& arguments, Effect& effect) {
  if (!effect.edits.any)
    arguments.fail(
        "weir keeps checksums right where it changes a packet, but mends no others; csum needs a pedit "
        "before it");
  constexpr std::string_view kWords[] = {"iph",     "ip4h", "ipv4h", "icmp", "igmp", "tcp",
                                         "udplite", "sctp", "and",   "or",   "+"};
  const auto take_one = [&] {
    return std::ranges::any_of(kWords, [&](auto word) { return arguments.take(word); });
  };
  if (!take_one()) arguments.refuse_next("a checksum");
  while (take_one()) continue;
  effect.edits.spoils_checksum = false;
}

void check_edits(const Filter& filter, uint16_t protocol, ScriptListener& listener) {
  const Edits& edits = filter.effect.edits;
  const auto [type, ip_protocol] = selected_headers(filter, protocol);
  const auto require = [&](bool met, std::string_view what) {
    if (met) return;
    throw InputError(
        fmt::format(
            "pedit writes into whatever lies at its offset; have the filter match {}, behind one tag at most",
            what),
        filter.at);
  };
  require(!edits.ipv4 || type == ether::kIpv4, "`protocol ip`");
  require(!edits.ipv6 || type == ether::kIpv6, "`protocol ipv6`");
  const bool is_ip = type == ether::kIpv4 || type == ether::kIpv6;
  require(!edits.ports || (is_ip && (ip_protocol == IPPROTO_TCP || ip_protocol == IPPROTO_UDP)),
          "tcp or udp");
  require(!edits.tcp || (is_ip && ip_protocol == IPPROTO_TCP), "tcp");
  const uint16_t tag_type = edits.old_tag_type != 0    ? edits.old_tag_type
                            : ether::is_vlan(protocol) ? protocol
                                                       : ether::kTagTypes[0];
  if (edits.new_tag_type != 0 && edits.new_tag_type != tag_type) {
    throw InputError(
        "vlan modify gives the tag its own `protocol`, 802.1Q if left out, and weir cannot change that; name "
        "the "
        "filter's, or pop and push",
        filter.at);
  }
  if (edits.spoils_checksum)
    listener.warning(filter.at,
                     "without `csum`, tc leaves a checksum wrong after this pedit; weir keeps it right");
}

}  // namespace weir::tc
