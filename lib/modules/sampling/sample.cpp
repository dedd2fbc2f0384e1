#include "weir/modules/sampling/sample.h"

#include "weir/pipeline/argument.h"

namespace weir {
namespace {

class SampleType final : public ActionType {
 public:
  std::string_view name() const override { return "sample"; }
  Effect effect() const override { return Effect::Marks; }
  Bytes parse(const Node& argument) const override {
    if (argument.kind() != Node::Kind::Scalar)
      argument.fail("sample needs a number; write {sample: 100} for one packet in 100");
    return encode_argument(static_cast<uint32_t>(parse_action_amount(argument, "sample", 1, kMaxSampleRate)));
  }
  std::string print(ByteView argument) const override { return std::to_string(sample_rate(argument)); }
  uint32_t sample_rate(ByteView argument) const override { return decode_argument<uint32_t>(argument); }
  std::unique_ptr<Action> create(ByteView /*argument*/, const ActionContext& /*context*/) const override {
    return nullptr;
  }
};

}  // namespace

const ActionType& sample_type() {
  static const SampleType type;
  return type;
}

}  // namespace weir
