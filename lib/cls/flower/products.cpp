#include "weir/cls/flower/products.h"

#include "weir/cls/flower/narrow.h"
#include "weir/packet/spans.h"

namespace weir::flower {
namespace {

constexpr size_t kProductBudget = 256;
// Each product has its own copy of a list in the vectors. So many spans may be copies.
constexpr size_t kRepeatedSpansBudget = 65536;

}  // namespace

std::vector<ProductMaker::Way> ProductMaker::ways_by_family(std::vector<Term> spans) {
  merge_spans(spans);
  std::vector<Way> ways;
  std::shared_ptr<engine::SpanList> list;
  for (const Term& span : spans) {
    if (ways.empty() || ways.back().kind.ipv6 != span.ipv6) {
      list = std::make_shared<engine::SpanList>();
      list->slices.assign(span.slices().begin(), span.slices().end());
      ways.push_back({.list = list, .kind = span});
    }
    list->spans.push_back({span.first, span.second});
  }
  return ways;
}

std::vector<ProductMaker::Way> ProductMaker::ways_to_meet(std::span<const Term> terms) {
  if (terms.size() == 1 && fits_pattern(terms[0])) return {{.term = terms[0]}};
  std::vector<Term> spans;
  std::ranges::copy_if(terms, std::back_inserter(spans), is_span);
  std::vector<Way> ways = ways_by_family(std::move(spans));
  for (const Term& term : terms) {
    if (!is_span(term)) ways.push_back({.term = term});
  }
  return ways;
}

std::vector<ProductMaker::Way> ProductMaker::ways_to_avoid(std::span<const Term> terms) {
  std::vector<Way> ways = ways_by_family(complement(terms));
  std::vector<Term> gapped;
  std::ranges::copy_if(terms, std::back_inserter(gapped), [](const Term& term) {
    return term.form != Term::Form::Name && !has_exact_complement(term);
  });
  if (gapped.empty()) return ways;

  // The complement has passed over these. One alone can be said bit by bit.
  std::vector<Way> bit_by_bit;
  for (const Way& way : ways) {
    if (way.kind.ipv6 != gapped[0].ipv6) {
      bit_by_bit.push_back(way);
    } else {
      for_each_flipped_bit(gapped[0], [&](const Term& bit) {
        bit_by_bit.push_back({bit, way.list, way.kind});
      });
    }
  }
  if (gapped.size() == 1 && affords(bit_by_bit)) return bit_by_bit;
  leave_to_check();
  return ways;
}

bool ProductMaker::affords(const std::vector<Way>& ways) const {
  if (ways.empty() || products_.empty()) return true;
  if (ways.size() > 1 && products_.size() * ways.size() > kProductBudget) return false;
  size_t repeated = 0;
  for (const engine::Product& product : products_) repeated += product.weight() * (ways.size() - 1);
  for (const Way& way : ways) repeated += way.list ? way.list->spans.size() * (products_.size() - 1) : 0;
  // The ways of a negated mask share one list.
  if (ways.size() > 2 && ways[1].list) repeated += ways[1].list->spans.size() * (ways.size() - 2);
  return repeated <= kRepeatedSpansBudget;
}

void ProductMaker::leave_to_check() {
  for (engine::Product& product : products_) product.pattern.partial = true;
}

void ProductMaker::add_field(std::span<const Term> terms, bool has_check) {
  const bool negated = !terms.empty() && terms[0].negated;
  if (negated) {
    std::erase_if(products_,
                  [&](engine::Product& product) { return !narrow_negated(product.pattern, terms); });
    if (!has_check) return;  // it names only sets
  }
  const std::vector<Way> ways = negated ? ways_to_avoid(terms) : ways_to_meet(terms);
  if (has_check && !affords(ways)) return leave_to_check();

  std::vector<engine::Product> longer;
  for (const engine::Product& so_far : products_) {
    for (const Way& way : ways) {
      engine::Product product = so_far;
      if (way.term && !narrow(product.pattern, *way.term)) continue;
      if (way.list && !narrow_to_field(product.pattern, way.kind)) continue;
      if (way.list) product.lists.push_back(way.list);
      longer.push_back(std::move(product));
    }
  }
  products_ = std::move(longer);
}

}  // namespace weir::flower
