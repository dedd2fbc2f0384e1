#include "weir/cls/bpf/source.h"

#include "weir/base/parts.h"

namespace weir::bpf {
namespace {

[[noreturn]] void fail_encoding() { throw InputError("the match is not one that a bpf stage can read"); }

}  // namespace

Source Source::decode(ByteView match) {
  if (match.empty()) fail_encoding();
  Source source{.kind = static_cast<Kind>(match[0])};
  if (source.kind < Kind::Filter || source.kind > Kind::Object) fail_encoding();
  match.remove_prefix(1);
  source.text = take_part(match);
  source.code = take_part(match);
  if (source.kind == Kind::Object) {
    source.function = take_part(match);
    source.entries = take_part(match);
  }
  if (!match.empty()) fail_encoding();
  return source;
}

void Source::encode(Bytes& match) const {
  match += static_cast<char>(kind);
  append_part(match, text);
  append_part(match, code);
  if (kind != Kind::Object) return;
  append_part(match, function);
  append_part(match, entries);
}

ClassicProgram Source::classic() const {
  if (code.empty() || code.size() % sizeof(ClassicInstruction) != 0) fail_encoding();
  ClassicProgram program(code.size() / sizeof(ClassicInstruction));
  code.copy(reinterpret_cast<char*>(program.data()), code.size());
  check_classic(program);
  return program;
}

}  // namespace weir::bpf
