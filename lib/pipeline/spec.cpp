#include "weir/pipeline/spec.h"

#include <fmt/core.h>

#include <algorithm>

#include "weir/base/error.h"
#include "weir/base/text.h"
#include "weir/pipeline/action.h"

namespace weir {

bool Treatment::rejects() const {
  return !actions.empty() && actions.back().type->effect() == ActionType::Effect::Rejects;
}

bool Treatment::routes() const {
  return !actions.empty() && actions.back().type->effect() == ActionType::Effect::Routes;
}

std::span<const ActionSpec> Treatment::listed_actions() const {
  return std::span(actions).first(actions.size() - (rejects() || routes() ? 1 : 0));
}

void require_valid_name(std::string_view what, std::string_view name) {
  if (name.empty()) throw InputError(fmt::format("a {} needs a name that is not empty", what));
  if (name.size() > kMaxNameBytes) {
    throw InputError(
        fmt::format("the {} name {} is longer than {} bytes", what, quote_for_message(name), kMaxNameBytes));
  }
  if (std::all_of(name.begin(), name.end(), [](char c) { return c >= ' ' && c <= '~'; })) return;
  const auto is_control = [](char c) { return static_cast<uint8_t>(c) < ' ' || c == '\x7f'; };
  if (std::any_of(name.begin(), name.end(), is_control) || !is_utf8(name)) {
    throw InputError(fmt::format("the {} name {} must be UTF-8 text without control characters", what,
                                 quote_for_message(name)));
  }
}

}  // namespace weir
