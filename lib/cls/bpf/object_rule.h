// Rules with the key `object`. Everything here throws InputError.
#pragma once

#include <memory>

#include "weir/cls/bpf/source.h"
#include "weir/cls/stage.h"

namespace weir::bpf {

class ObjectProgram;

void parse_object_rule(const Node& rule, const RuleContext& context, Bytes& match);
std::string print_object_rule(const Source& source);
std::unique_ptr<ObjectProgram> load_object_rule(const Source& source);

}  // namespace weir::bpf
