#include "weir/modules/flowspec/go_on.h"

#include "weir/pipeline/argument.h"

namespace weir::flowspec {
namespace {

class GoOnType final : public ActionType {
 public:
  std::string_view name() const override { return "go_on"; }
  Effect effect() const override { return Effect::GoesOn; }
  Bytes parse(const Node& argument) const override {
    if (argument.kind() != Node::Kind::Scalar)
      argument.fail("go_on needs the rule's place among those that go on, such as {go_on: 1}");
    return encode_argument(static_cast<uint32_t>(parse_action_number(argument, name(), 1, UINT32_MAX)));
  }
  std::string print(ByteView argument) const override { return std::to_string(go_on_place(argument)); }
  uint32_t go_on_place(ByteView argument) const override { return decode_argument<uint32_t>(argument); }
  std::unique_ptr<Action> create(ByteView /*argument*/, const ActionContext& /*context*/) const override {
    return nullptr;
  }
};

}  // namespace

const ActionType& go_on_type() {
  static const GoOnType type;
  return type;
}

}  // namespace weir::flowspec
