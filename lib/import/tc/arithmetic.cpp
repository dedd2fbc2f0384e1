#include <algorithm>
#include <cstdlib>

#include "weir/import/tc/expansion.h"

namespace weir::tc {
namespace {

using Number = std::optional<int64_t>;

struct Operator {
  std::string_view text;
  int binding;
};
constexpr Operator kOperators[] = {{"|", 1}, {"^", 2}, {"&", 3}, {"<<", 4}, {">>", 4},
                                   {"+", 5}, {"-", 5}, {"*", 6}, {"/", 6},  {"%", 6}};

Number apply_operator(char symbol, int64_t left, int64_t right) {
  const auto bits = static_cast<uint64_t>(left);  // which wrap, as the shell's do
  if (symbol == '/' || symbol == '%') {
    if (right == 0 || (right == -1 && left == INT64_MIN)) return std::nullopt;
    return symbol == '/' ? left / right : left % right;
  }
  if (symbol == '<' || symbol == '>')
    return symbol == '<' ? static_cast<int64_t>(bits << (right & 63)) : left >> (right & 63);
  if (symbol == '+' || symbol == '-') return symbol == '+' ? bits + right : bits - right;
  return symbol == '*'   ? bits * right
         : symbol == '&' ? bits & right
         : symbol == '^' ? bits ^ right
                         : bits | right;
}

Number whole_number(const std::string& text) {
  char* end = nullptr;
  const int64_t value = std::strtoll(text.c_str(), &end, 0);
  return text.empty() || *end != '\0' ? std::nullopt : Number(value);
}

class Calculator {
 public:
  Calculator(std::string_view text, const Variables& variables) : rest_(text), variables_(variables) {}

  Number result() {
    const Number value = sum(0, 0);
    take("");
    return rest_.empty() ? value : std::nullopt;
  }

 private:
  bool take(std::string_view expected) {
    rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(" \t\n")));
    if (!rest_.starts_with(expected)) return false;
    rest_.remove_prefix(expected.size());
    return true;
  }

  // Takes operators that bind more tightly than `binding`.
  Number sum(int binding, unsigned depth) {
    Number left = operand(depth);
    while (left) {
      const auto* const found = std::find_if(
          std::begin(kOperators), std::end(kOperators),
          [&](const Operator& candidate) { return candidate.binding > binding && take(candidate.text); });
      if (found == std::end(kOperators)) break;
      const Number right = sum(found->binding, depth);
      left = right ? apply_operator(found->text[0], *left, *right) : right;
    }
    return left;
  }

  Number operand(unsigned depth) {
    if (depth > kMaxScriptDepth || take("--")) return std::nullopt;
    if (take("(")) {
      const Number inner = sum(0, depth + 1);
      return take(")") ? inner : std::nullopt;
    }
    if (take("-")) {
      const Number inner = operand(depth + 1);
      return inner ? apply_operator('-', 0, *inner) : inner;
    }
    const auto is_letter = [](char c) { return std::isalnum(static_cast<uint8_t>(c)) != 0 || c == '_'; };
    const std::string token(rest_.begin(), std::find_if_not(rest_.begin(), rest_.end(), is_letter));
    rest_.remove_prefix(token.size());
    if (name_length(token) == 0) return whole_number(token);
    const auto variable = variables_.find(token);
    return variable != variables_.end() && variable->second ? whole_number(*variable->second) : std::nullopt;
  }

  std::string_view rest_;
  const Variables& variables_;
};

}  // namespace

std::optional<int64_t> evaluate(std::string_view expression, const Variables& variables) {
  return Calculator(expression, variables).result();
}

}  // namespace weir::tc
