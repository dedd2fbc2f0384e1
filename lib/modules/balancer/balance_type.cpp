#include "weir/modules/balancer/balance_type.h"

#include <algorithm>

#include "weir/base/text.h"

namespace weir {
namespace {

class BalanceType final : public ActionType {
 public:
  std::string_view name() const override { return "balance"; }
  Effect effect() const override { return Effect::Wraps; }
  bool joins() const override { return true; }

  Bytes parse(const Node& argument) const override {
    if (argument.kind() != Node::Kind::Scalar || argument.text().empty())
      argument.fail("balance needs the name of a service, as in {balance: web}");
    return Bytes(argument.text());
  }
  std::string print(ByteView argument) const override { return yaml_scalar(argument); }

  void check_names(const Node& argument, const ActionContext& context) const override {
    const auto* const known = context.service_names;
    if (known != nullptr && std::find(known->begin(), known->end(), argument.text()) == known->end())
      argument.fail(unknown_service_message(argument.text(), *known));
  }

  std::unique_ptr<Action> create(ByteView argument, const ActionContext& context) const override {
    if (context.services == nullptr) throw InputError(unknown_service_message(argument, {}));
    return context.services->make_action(argument);
  }
};

}  // namespace

const ActionType& balance_type() {
  static const BalanceType type;
  return type;
}

std::string unknown_service_message(std::string_view name, std::span<const std::string_view> known) {
  return "there is no service " + quote_for_message(name) +
         (known.empty() ? "; declare it under `services` in the rule file" : suggest(name, known));
}

}  // namespace weir
