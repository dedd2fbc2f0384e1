#include "weir/xdp/exemptions.h"

#include "weir/xdp/bpf/plan_format.h"

namespace weir {
namespace {

constexpr unsigned kMostPieces = 256;

// `low` and `high` fill 128 bits from the top.
bool add_pieces(std::vector<Exemption>& out, unsigned kind, FieldValue low, FieldValue high,
                unsigned prefix) {
  const unsigned shift = 128 - prefix;
  const FieldValue more = (high >> shift) - (low >> shift);
  if (more >= kMostPieces) return false;
  for (unsigned piece = 0; piece <= more; ++piece) {
    const FieldValue fixed = ((low >> shift) + piece) << shift;
    out.push_back({kind, weir_exemption_bit(kind, fixed >> 64, fixed)});
  }
  return true;
}

bool add_exemptions(std::vector<Exemption>& out, const Term& term) {
  if (term.form == Term::Form::Name || term.negated) return false;
  const unsigned spare = term.ipv6 ? 0 : 96;
  const FieldValue low = term.first << spare;
  const FieldValue high = term.highest() << spare | low_bits(spare);
  if (term.field == Field::SrcPort) return add_pieces(out, WEIR_EXEMPTION_SRC_PORT, low, high, 32);
  if (term.field == Field::DstPort) return add_pieces(out, WEIR_EXEMPTION_DST_PORT, low, high, 32);

  // The widest pieces that cover it exactly, or wider ones if those would be too many.
  const auto is_exact = [&](unsigned level) {
    const FieldValue host = low_bits(128 - weir_exemption_prefix(term.ipv6, level));
    return (low & host) == 0 && (high & host) == host;
  };
  unsigned level = WEIR_EXEMPTION_LEVELS - 1;
  while (!is_exact(level)) --level;
  const unsigned kind = term.field == Field::SrcIp ? WEIR_EXEMPTION_SRC : WEIR_EXEMPTION_DST;
  for (; level < WEIR_EXEMPTION_LEVELS; ++level) {
    if (add_pieces(out, kind + level, low, high, weir_exemption_prefix(term.ipv6, level))) return true;
  }
  return false;
}

}  // namespace

std::vector<Exemption> find_exemptions(ByteView match) {
  std::vector<Exemption> found;
  for (const Field field : {Field::SrcIp, Field::DstIp, Field::SrcPort, Field::DstPort}) {
    bool narrow = true;
    Term term;
    for (TermReader reader(match); narrow && reader.next(term);)
      narrow = term.field != field || add_exemptions(found, term);
    if (narrow && !found.empty()) break;
    found.clear();
  }
  return found;
}

}  // namespace weir
