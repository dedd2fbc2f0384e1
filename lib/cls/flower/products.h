#pragma once

#include "weir/cls/engine/product.h"

namespace weir::flower {

// Turns a rule into products, a field at a time. Values, prefixes and ranges of one family are one list,
// negated or not. Only sets, families and masks with gaps multiply, and those within a budget.
class ProductMaker {
 public:
  // The terms are as Lowering reads them. A field that has a check may be left to that.
  void add_field(std::span<const Term> terms, bool has_check);
  std::vector<engine::Product> take() { return std::move(products_); }

 private:
  // One way to meet a field: a term, a list, or both.
  struct Way {
    std::optional<Term> term;
    std::shared_ptr<const engine::SpanList> list;
    Term kind;  // the list's field and family
  };

  static std::vector<Way> ways_by_family(std::vector<Term> spans);
  static std::vector<Way> ways_to_meet(std::span<const Term> terms);
  std::vector<Way> ways_to_avoid(std::span<const Term> terms);
  bool affords(const std::vector<Way>& ways) const;
  void leave_to_check();

  std::vector<engine::Product> products_{1};
};

}  // namespace weir::flower
