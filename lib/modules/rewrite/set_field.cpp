#include "weir/modules/rewrite/set_field.h"

#include <fmt/core.h>

#include <map>

#include "weir/base/text.h"
#include "weir/modules/rewrite/field_writer.h"
#include "weir/packet/field_bits.h"
#include "weir/packet/match_text.h"
#include "weir/packet/term_text.h"
#include "weir/pipeline/argument.h"

namespace weir {
namespace {

class SetFields final : public Action {
 public:
  explicit SetFields(ByteView terms) {
    TermReader reader(terms);
    for (Term term; reader.next(term);) {
      const FieldInfo& info = field_info(term.field);
      if (!info.has(trait::kSettable)) throw InputError(fmt::format("{} cannot be set", info.name));
      terms_.push_back(term);
    }
  }

  void apply(Burst& burst, PacketMask packets, ActionRun& run) const noexcept override {
    for (const Term& term : terms_) write_field(burst, packets & ~run.drops.packets, term, run.drops);
  }

 private:
  std::vector<Term> terms_;
};

Term parse_new_value(Field field, const Node& value) {
  const std::string_view name = field_info(field).name;
  if (value.kind() != Node::Kind::Scalar) value.fail(fmt::format("{}: expected the one value to set", name));
  const Term term = parse_term(field, value, kinds::kAll);
  if (term.form == Term::Form::Range)
    value.fail(fmt::format("{}: expected one value to set, not a range", name));
  // A match forgives these bits. Here, 10.0.0.1/24 would be taken for an address with its netmask.
  if (term.form == Term::Form::Masked && (term.first & ~term.second) != 0) {
    value.fail(fmt::format(
        "{}: {} has bits outside its mask, which would not be set; leave out the mask or those bits", name,
        quote_for_message(value.text())));
  }
  return term;
}

Term parse_dscp(const Node& value) {
  constexpr unsigned kDscpBits = 0xfc;
  if (!value.text().empty() && std::isalpha(static_cast<unsigned char>(value.text()[0])) != 0)
    return parse_new_value(Field::IpTos, value);
  return {Field::IpTos, Term::Form::Masked, false, parse_action_number(value, "dscp", 0, 63) << 2, kDscpBits};
}

Term parse_assignment(const Member& member) {
  const std::string_view key = member.key.text();
  if (key == "dscp") return parse_dscp(member.value);
  const std::optional<Field> field = find_field(key);
  if (field && field_info(*field).has(trait::kSettable)) return parse_new_value(*field, member.value);
  std::vector<std::string_view> choices = {"dscp"};
  for (const Field settable : kFieldsWith<trait::kSettable>) choices.push_back(field_info(settable).name);
  member.key.fail(fmt::format("{} is not a field that can be set{}", quote_for_message(key),
                              suggest(field ? "" : key, choices)));
}

class SetFieldType : public ActionType {
 public:
  std::string_view name() const override { return "set"; }

  Offloadable offloadable(ByteView argument) const override {
    Offloadable least = Offloadable::Yes;
    Term term;
    for (TermReader reader(argument); reader.next(term);) {
      if (!field_info(term.field).has(trait::kSetInXdp)) return Offloadable::No;
      if (field_info(term.field).has(trait::kInTuple)) least = Offloadable::UnlessTracked;
    }
    return least;
  }

  Bytes parse(const Node& argument) const override {
    if (argument.kind() != Node::Kind::Map || argument.members().empty())
      argument.fail("set needs fields and their values, as in {set: {dst_ip: 192.0.2.1, dst_port: 8080}}");
    std::map<Field, Term> terms;
    for (const Member& member : argument.members()) {
      const Term term = parse_assignment(member);
      if (!terms.emplace(term.field, term).second)
        member.key.fail(fmt::format("{} is set twice", field_info(term.field).name));
    }
    Bytes encoded;
    for (const auto& [field, term] : terms) append_term(encoded, term);
    return encoded;
  }

  std::string print(ByteView argument) const override { return print_match(argument); }

  std::unique_ptr<Action> create(ByteView argument, const ActionContext& /*context*/) const override {
    return std::make_unique<SetFields>(argument);
  }
};

class MarkType final : public SetFieldType {
 public:
  std::string_view name() const override { return "mark"; }
  Effect effect() const override { return Effect::Directs; }

  Bytes parse(const Node& argument) const override {
    if (argument.kind() == Node::Kind::Empty)
      argument.fail("mark needs a value; write {mark: 1} or {mark: 0x10/0xf0}");
    Bytes encoded;
    append_term(encoded, parse_new_value(Field::Mark, argument));
    return encoded;
  }

  std::string print(ByteView argument) const override {
    Term term;
    TermReader(argument).next(term);
    return print_term(term);
  }
};

}  // namespace

const ActionType& set_field_type() {
  static const SetFieldType type;
  return type;
}

const ActionType& mark_type() {
  static const MarkType type;
  return type;
}

}  // namespace weir
