#include "weir/config/coverage.h"

#include <algorithm>
#include <tuple>

#include "weir/packet/address_text.h"
#include "weir/packet/burst.h"
#include "weir/packet/spans.h"

namespace weir {
namespace {

using Piece = Coverage::Piece;

unsigned bits_of(const Piece& piece) { return piece.ipv6 ? 128 : field_info(piece.field).bits; }

bool piece_precedes(const Piece& left, const Piece& right) {
  return std::tie(left.field, left.scattered, left.ipv6, left.low) <
         std::tie(right.field, right.scattered, right.ipv6, right.low);
}

Piece piece_of(const Term& term, std::span<const std::string> ports) {
  if (term.names_set()) return {.field = term.field, .scattered = true, .set = term.name};
  if (term.form == Term::Form::Name) {
    const FieldValue index = std::find(ports.begin(), ports.end(), term.name) - ports.begin();
    return {.low = index, .high = index, .field = term.field};
  }
  const bool scattered = term.form == Term::Form::Masked && !prefix_length(term.second, term.bits());
  return {term.first, term.highest(), term.second, term.field, scattered, term.ipv6};
}

// Whether every packet of a kind that meets the piece does meet it.
bool is_settled_by_kind(const Piece& piece) {
  // Kinds tell first fragments from later ones, and know nothing of the other flags.
  if (piece.field == Field::IpFlags && piece.scattered) return piece.mask <= kPlainIpFlags;
  if (piece.low == piece.high) {
    if (piece.field == Field::EthType)
      return piece.low == 0x0800 || piece.low == 0x86dd || piece.low == 0x0806;
    if (piece.field == Field::IpProto) return piece.low == 6 || piece.low == 1 || piece.low == 58;
  }
  const bool any_value = !piece.scattered && piece.low == 0 && piece.high == low_bits(bits_of(piece));
  return any_value && field_info(piece.field).presence_word == kWordTag;
}

bool is_within(const Piece& inner, std::span<const Piece> outer, size_t& budget) {
  // A set's contents change, so only the same set covers it.
  if (!inner.set.empty()) {
    return std::any_of(outer.begin(), outer.end(),
                       [&](const Piece& piece) { return piece.set == inner.set; });
  }
  const Piece start{.low = inner.low, .field = inner.field, .ipv6 = inner.ipv6};
  const auto above = std::upper_bound(outer.begin(), outer.end(), start, piece_precedes);
  if (above != outer.begin() && above[-1].ipv6 == inner.ipv6 && inner.high <= above[-1].high) return true;
  for (auto piece = outer.rbegin(); piece != outer.rend() && piece->scattered && budget > 0;
       ++piece, --budget) {
    if (piece->set.empty() && piece->ipv6 == inner.ipv6 && (piece->mask & ~inner.mask) == 0 &&
        (inner.low & piece->mask) == piece->low)
      return true;
  }
  return false;
}

}  // namespace

FieldValue common_prefix_mask(FieldValue left, FieldValue right, unsigned bits) {
  FieldValue differing = left ^ right;
  for (unsigned shift = 1; shift < 128; shift *= 2) differing |= differing >> shift;
  return low_bits(bits) & ~differing;
}

void Coverage::add_negated(std::vector<Term> terms, std::span<const std::string> ports,
                           std::vector<Piece>& pieces) {
  if (terms.front().field == Field::InPort) {
    for (Term& term : terms) term = {.field = Field::InPort, .first = piece_of(term, ports).low};
    if (ports.size() < kMaxPorts)
      terms.push_back({Field::InPort, Term::Form::Range, false, ports.size(), kMaxPorts - 1});
  }
  for (const Term& term : terms) {
    if (!has_exact_complement(term)) holes_.push_back(piece_of(term, ports));
  }
  const std::vector<Term> left = complement(terms);
  if (left.empty()) kinds_ = 0;
  for (const Term& term : left) pieces.push_back(piece_of(term, ports));
}

Coverage::Coverage(ByteView match, std::span<const std::string> ports) : kinds_(kinds_meeting(match)) {
  std::vector<Piece> pieces;
  Term term;
  bool negates = false;
  for (TermReader reader(match); reader.next(term); negates |= term.negated) {
    if (!term.negated) pieces.push_back(piece_of(term, ports));
  }
  if (negates) {
    for (std::vector<Term>& terms : terms_by_field(match)) {
      if (terms.front().negated) add_negated(std::move(terms), ports, pieces);
    }
  }
  std::sort(pieces.begin(), pieces.end(), piece_precedes);

  pieces_.reserve(pieces.size());
  for (const Piece& piece : pieces) {
    Piece* const last = pieces_.empty() ? nullptr : &pieces_.back();
    const bool alike =
        last != nullptr && !piece.scattered && last->field == piece.field && last->ipv6 == piece.ipv6;
    if (alike && (piece.low <= last->high || piece.low - 1 == last->high)) {
      last->high = std::max(last->high, piece.high);
    } else {
      pieces_.push_back(piece);
    }
  }
  for (Piece& piece : pieces_) {
    if (!piece.scattered) piece.mask = common_prefix_mask(piece.low, piece.high, bits_of(piece));
    if (!is_settled_by_kind(piece)) tested_fields_ |= uint64_t{1} << static_cast<unsigned>(piece.field);
  }
}

std::span<const Piece> Coverage::pieces(Field field) const {
  const auto [first, last] =
      std::equal_range(pieces_.begin(), pieces_.end(), Piece{.field = field},
                       [](const Piece& a, const Piece& b) { return a.field < b.field; });
  return {first, last};
}

bool Coverage::covers(const Coverage& other, size_t& budget) const {
  if ((other.kinds_ & ~kinds_) != 0) return false;
  for (const Piece& hole : holes_) {
    if (budget < other.holes_.size()) return false;
    budget -= other.holes_.size();
    if (std::find(other.holes_.begin(), other.holes_.end(), hole) == other.holes_.end()) return false;
  }
  for (const unsigned field : Bits(tested_fields_)) {
    const std::span<const Piece> outer = pieces(static_cast<Field>(field));
    const std::span<const Piece> inner = other.pieces(static_cast<Field>(field));
    const auto is_covered = [&](const Piece& piece) { return is_within(piece, outer, budget); };
    if (inner.empty() || !std::all_of(inner.begin(), inner.end(), is_covered)) return false;
  }
  return true;
}

}  // namespace weir
