#include "weir/packet/match_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "weir/base/text.h"
#include "weir/packet/burst.h"
#include "weir/packet/satisfiable.h"
#include "weir/packet/term_text.h"

namespace weir {
namespace {

[[noreturn]] void refuse_field(const Member& member) {
  const std::string_view name = member.key.text();
  std::vector<std::string_view> choices;
  for (const FieldInfo& info : kFields) choices.push_back(info.name);
  std::string advice = suggest(name, choices);
  if (name == "not") advice = "; it goes around a field's value, as in dst_port: {not: 22}";
  if (member.value.kind() == Node::Kind::Empty && !name.empty()) {
    if (name[0] >= '0' && name[0] <= '9') advice = "; to give a field several values, write a list as [a, b]";
    if (find_field(name.substr(0, name.find_first_of(": ="))))
      advice = "; write `field: value`, with a space";
  }
  member.key.fail(fmt::format("unknown field {}{}", quote_for_message(name), advice));
}

// Appends the terms of one field.
struct FieldParser {
  Field field;
  std::span<const std::string> ports;
  PacketKinds possible;
  Bytes& match;
  size_t size_limit;
  const SetNames& sets;
  bool negated = false;

  [[noreturn]] void fail(const Node& at, std::string_view message) const {
    at.fail(fmt::format("{}: {}", field_info(field).name, message));
  }

  void append_all(const Node& value) {
    const Node* const excepted = value.kind() == Node::Kind::Map ? value.find("not") : nullptr;
    negated = excepted != nullptr;
    if (negated && value.members().size() != 1)
      fail(value, "`not` stands alone, as in {not: [A, B]} or {not: {set: NAME}}");
    if (negated && excepted->kind() == Node::Kind::List && excepted->items().empty())
      fail(*excepted, "the list behind `not` is empty; give a value, or leave the field out");
    append(negated ? *excepted : value);
  }

  void append(const Node& value) const {
    switch (value.kind()) {
      case Node::Kind::Scalar:
        return append_scalar(value);
      case Node::Kind::List:
        if (value.items().empty())
          fail(value, "no packet can match an empty list; give a value, or leave the field out");
        // Lists may nest, so that aliases of lists can be joined.
        for (const Node& item : value.items()) append(item);
        return;
      case Node::Kind::Map:
        if (const Node* name = value.find("set")) return append_set(value, *name);
        if (value.find("not") != nullptr)
          fail(value, "`not` goes once around all the field's values, as in {not: [A, B]}");
        fail(value, "found a mapping; expected a value, a list of values or {not: VALUE}");
      case Node::Kind::Empty:
        fail(value, "the value is empty; give one, or leave the field out");
    }
  }

  void append_set(const Node& value, const Node& name) const {
    if (field_info(field).syntax != Syntax::IpAddress) fail(value, "only src_ip and dst_ip take a set");
    if (!sets.allowed) fail(value, "only a stage's rules take a set; write the addresses here");
    if (value.members().size() != 1 || name.kind() != Node::Kind::Scalar || name.text().empty())
      fail(value, "write one set as {set: NAME}, and several as [{set: A}, {set: B}]");
    if (sets.known && std::find(sets.known->begin(), sets.known->end(), name.text()) == sets.known->end()) {
      fail(name, fmt::format(
                     "unknown set {}{}", quote_for_message(name.text()),
                     sets.known->empty() ? "; declare it under `sets`" : suggest(name.text(), *sets.known)));
    }
    append_within_limit(value, {.field = field, .form = Term::Form::Name, .name = name.text()});
  }

  void append_scalar(const Node& value) const {
    if (field != Field::InPort && (value.text().starts_with('!') || value.text().starts_with("not ")))
      fail(value, "write a negation as {not: VALUE}");
    const Term term = parse_term(field, value, possible);
    if (term.form == Term::Form::Name && std::find(ports.begin(), ports.end(), term.name) == ports.end()) {
      const std::vector<std::string_view> choices(ports.begin(), ports.end());
      fail(value,
           fmt::format("unknown port {}{}", quote_for_message(term.name), suggest(term.name, choices)));
    }
    append_within_limit(value, term);
  }

  void append_within_limit(const Node& value, Term term) const {
    term.negated = negated;
    append_term(match, term);
    if (match.size() > size_limit) {
      fail(value,
           fmt::format("the match is larger than {} MiB; split it into several rules", kMaxMatchBytes >> 20));
    }
  }
};

}  // namespace

std::optional<Field> find_field(std::string_view name) {
  // Unrolled, each comparison is with a constant.
#pragma GCC unroll 64
  for (unsigned index = 0; index < kFieldCount; ++index) {
    if (kFields[index].name == name) return static_cast<Field>(index);
  }
  return std::nullopt;
}

void parse_match(const Node& fields, std::span<const std::string> ports, Bytes& match, const SetNames& sets) {
  static_assert(kFieldCount <= 64);
  if (fields.kind() == Node::Kind::Empty) fields.fail("the match is empty; to match every packet, write {}");
  const Member* written[kFieldCount];
  uint64_t named = 0;
  for (const Member& member : fields.members()) {
    const auto field = find_field(member.key.text());
    if (!field) refuse_field(member);
    const auto index = static_cast<unsigned>(*field);
    if ((named >> index & 1) != 0) {
      member.key.fail(fmt::format("{} is repeated; give it once, with a list of values", member.key.text()));
    }
    named |= uint64_t{1} << index;
    written[index] = &member;
  }

  const size_t start = match.size();
  for (const unsigned index : Bits(named)) {
    const auto field = static_cast<Field>(index);
    const PacketKinds possible =
        field == Field::IcmpType ? kinds_meeting(ByteView(match).substr(start)) : kinds::kAll;
    FieldParser{field, ports, possible, match, start + kMaxMatchBytes, sets}.append_all(
        written[index]->value);
  }
  if (const ByteView terms = ByteView(match).substr(start); !is_satisfiable(terms)) {
    const Conflict conflict = explain_unsatisfiable(terms);
    written[static_cast<unsigned>(conflict.field)]->key.fail(conflict.message);
  }
}

std::string print_match(ByteView match) {
  std::string out = "{";
  TermReader reader(match);
  Term term;
  for (bool more = reader.next(term); more;) {
    const Field field = term.field;
    const bool negated = term.negated;
    std::string values = print_term(term);
    bool list = false;
    while ((more = reader.next(term)) && term.field == field) {
      values.append(", ").append(print_term(term));
      list = true;
    }
    out.append(field_info(field).name).append(negated ? ": {not: " : ": ");
    out.append(list ? "[" : "").append(values).append(list ? "]" : "");
    out.append(negated ? "}" : "").append(more ? ", " : "");
  }
  return out + '}';
}

}  // namespace weir
