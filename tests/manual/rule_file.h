// Makes whole rule files of the manual's YAML.
#pragma once

#include "tests/manual/page.h"

namespace weir::test {

// Whether it is YAML that names no eBPF object or plug-in. One that does is loaded by its page's scene.
bool loads_alone(const Example& example);

// `yaml` is a whole file, some of its keys, or a list of flower rules and filters.
std::string as_rule_file(const std::string& yaml);

}  // namespace weir::test
