#pragma once

#include "weir/pipeline/action.h"

namespace weir {

// The type of an action that takes no argument.
template <class Made>
class BareActionType : public ActionType {
 public:
  BareActionType(std::string_view name, Offloadable offloadable) : name_(name), offloadable_(offloadable) {}

  std::string_view name() const override { return name_; }
  Offloadable offloadable(ByteView /*argument*/) const override { return offloadable_; }
  Bytes parse(const Node& argument) const override {
    if (argument.kind() != Node::Kind::Empty)
      argument.fail(std::string(name_) + " takes no argument; write it alone");
    return {};
  }
  std::string print(ByteView /*argument*/) const override { return {}; }
  std::unique_ptr<Action> create(ByteView /*argument*/, const ActionContext& /*context*/) const override {
    return std::make_unique<Made>();
  }

 private:
  std::string_view name_;
  Offloadable offloadable_;
};

}  // namespace weir
