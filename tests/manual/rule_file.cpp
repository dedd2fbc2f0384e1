#include "tests/manual/rule_file.h"

#include <regex>

namespace weir::test {

bool loads_alone(const Example& example) {
  return example.language == "yaml" && !std::regex_search(example.text, std::regex("\\b(object|plugin): "));
}

std::string as_rule_file(const std::string& yaml) {
  const std::string ports = "ports: [{name: wan, iface: a}, {name: lan, iface: b}]\n";
  if (("\n" + yaml).find("\nports:") != std::string::npos) return yaml;
  if (!yaml.starts_with("- ")) return ports + yaml;
  std::string flower;
  std::string bpf;
  for (const std::string& line : lines_of(yaml))
    (line.find(" filter: ") == std::string::npos ? flower : bpf) += "  " + line + '\n';
  return ports + "sets: {bad: {}}\nstages:\n- name: flower\n  rules:\n" + flower +
         (bpf.empty() ? "" : "- name: bpf\n  type: bpf\n  rules:\n" + bpf);
}

}  // namespace weir::test
