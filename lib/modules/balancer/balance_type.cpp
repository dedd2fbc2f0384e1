#include "weir/modules/balancer/balance_type.h"

#include <algorithm>

#include "weir/base/text.h"
#include "weir/modules/balancer/balancer.h"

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

  std::optional<Missing> find_missing(ByteView argument, const TypeMap& settings) const override {
    const std::vector<balance::ServiceSpec>& services = settings.get<balance::BalancerSpec>().services;
    if (std::ranges::binary_search(services, argument, {}, &balance::ServiceSpec::name)) return std::nullopt;
    std::vector<std::string_view> names;
    for (const balance::ServiceSpec& service : services) names.emplace_back(service.name);
    return Missing{unknown_service_message(argument, names),
                   "balances to the service " + quote_for_message(argument)};
  }

  std::unique_ptr<Action> create(ByteView argument, const ActionContext& context) const override {
    return find_part<balance::Balancer>(context.parts).make_action(argument);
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
