#include "weir/cls/bpf/bpf.h"

#include "weir/base/text.h"
#include "weir/cls/bpf/filter.h"
#include "weir/cls/bpf/object_rule.h"
#include "weir/cls/bpf/stage.h"

namespace weir::bpf {
namespace {

// Gives an error from `read` the place of `node`.
template <class Read>
ClassicProgram read_program(const Node& node, Read read) {
  const std::string_view text = node.text();
  try {
    return read(text);
  } catch (const InputError& error) {
    node.fail(error.what());
  }
}

void encode_classic(Source::Kind kind, std::string_view text, ClassicView program, Bytes& match) {
  Source{kind, text, {reinterpret_cast<const char*>(program.data()), program.size_bytes()}}.encode(match);
}

Source::Kind bytecode_kind(const Node* from) {
  if (from == nullptr || equals_ignoring_case(from->text(), "link")) return Source::Kind::Bytecode;
  if (equals_ignoring_case(from->text(), "network")) return Source::Kind::NetworkBytecode;
  from->fail("found " + quote_for_message(from->text()) +
             "; expected 'link' (for tcpdump and tc) or 'network' (for iptables)");
}

void refuse_stray_key(const Node& rule, const std::string& key, const std::string& owner) {
  const Node* const value = rule.find(key);
  if (value != nullptr && rule.find(owner) == nullptr)
    value->fail("`" + key + "` goes only with `" + owner + "`");
}

class BpfType final : public StageType {
 public:
  std::string_view name() const override { return "bpf"; }
  std::span<const std::string_view> keys() const override { return kKeys; }

  void parse(const Node& rule, const RuleContext& context, Bytes& match) const override {
    const Node* const filter = rule.find("filter");
    const Node* const bytecode = rule.find("bytecode");
    const Node* const object = rule.find("object");
    if ((filter != nullptr) + (bytecode != nullptr) + (object != nullptr) != 1)
      rule.fail("a bpf rule needs exactly one of `filter`, `bytecode` and `object`");
    refuse_stray_key(rule, "from", "bytecode");
    refuse_stray_key(rule, "program", "object");
    refuse_stray_key(rule, "maps", "object");
    if (object != nullptr) {
      parse_object_rule(rule, context, match);
    } else if (filter != nullptr) {
      encode_classic(Source::Kind::Filter, filter->text(), read_program(*filter, compile_filter), match);
    } else {
      encode_classic(bytecode_kind(rule.find("from")), {}, read_program(*bytecode, parse_bytecode), match);
    }
  }

  std::string print(ByteView match) const override {
    const Source source = Source::decode(match);
    if (source.kind == Source::Kind::Object) return print_object_rule(source);
    if (source.kind == Source::Kind::Filter) return "filter: " + yaml_quoted(source.text);
    return "bytecode: " + yaml_quoted(print_bytecode(source.classic())) +
           (source.kind == Source::Kind::NetworkBytecode ? ", from: network" : "");
  }

  std::unique_ptr<Stage> create(std::span<const std::string> /*ports*/) const override {
    return make_stage();
  }

 private:
  static constexpr std::string_view kKeys[] = {"filter", "bytecode", "from", "object", "program", "maps"};
};

}  // namespace
}  // namespace weir::bpf

const weir::StageType& weir::bpf_type() {
  static const bpf::BpfType type;
  return type;
}
