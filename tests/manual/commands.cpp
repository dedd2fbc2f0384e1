#include "tests/manual/commands.h"

#include <algorithm>
#include <regex>

namespace weir::test {
namespace {

bool is_command(const Example& span) {
  static const std::regex kProgram(
      R"((\w+=\S+ )*(weir|weirctl|weir-bench|sudo|apt|cmake|ctest|curl|ethtool|grep|ip|journalctl|modprobe|)"
      R"(mount|sysctl|systemctl|tc|tcpdump|ovs-\w+|dpdk-\w+|(scripts|build|\.ci)/\S+)( .*)?)");
  return (span.form == Example::Form::CommandCell || words_of(span.text).size() >= 4) &&
         std::regex_match(span.text, kProgram);
}

std::string without_synopsis(std::string text) {
  static const std::pair<std::regex, const char*> kSteps[] = {
      {std::regex(R"([\[\]]|\.\.\.)"), ""},
      {std::regex(R"((\w)(\|\w+)+)"), "$1"},
      {std::regex(R"(([ =])([A-Z]+)\b)"), R"($1"$$$2")"}};
  for (const auto& [pattern, replacement] : kSteps) text = std::regex_replace(text, pattern, replacement);
  return text;
}

}  // namespace

std::vector<Command> commands_in(const Example& example) {
  if (example.form != Example::Form::Block)
    return is_command(example) ? std::vector<Command>{{example.text, {}}} : std::vector<Command>{};
  std::vector<Command> commands;
  for (const std::string& line : lines_of(example.text)) {
    if (example.language == "console" && line.starts_with("$ ")) {
      commands.push_back({line.substr(2), ""});
    } else if (example.language == "console") {
      *commands.at(commands.size() - 1).output += line + '\n';
    } else if (!commands.empty() && commands.back().text.ends_with('\\')) {
      commands.back().text.pop_back();
      commands.back().text += line;
    } else if (example.language == "sh" && !line.empty()) {
      commands.push_back({line, {}});
    }
  }
  return commands;
}

std::string runnable(const std::string& command) {
  static const std::regex kPiece(R"('[^']*'|[^']+)");
  const std::string text = command.substr(0, command.find(" # "));
  std::string result;
  for (std::sregex_iterator piece(text.begin(), text.end(), kPiece), end; piece != end; ++piece)
    result += piece->str().starts_with('\'') ? piece->str() : without_synopsis(piece->str());
  return result;
}

bool Exemption::covers(const std::string& text) const { return std::regex_search(text, std::regex(pattern)); }

const std::vector<Exemption>& exemptions() {
  static const std::vector<Exemption> kAll = {
      {R"(^ethtool (-[GLNX]|-K \S+ ntuple) )", "needs a real NIC"},
      {"^dpdk-testpmd ", "is the peer in a benchmark of a real NIC"},
      {"^port wan\n +ok +driver +i40e", "is what a real NIC gives"},
      {"^(sudo )?(apt|systemctl|journalctl|sudoedit) ", "acts on the machine itself"},
      {"^(modprobe|ip link add lb[46]|ip fou add) ", "loads a module into the machine's kernel"},
      {R"(^(sudo )?(scripts/(build|demo|package|test|lint|sanitize)\.sh|\.ci/run))", "CI runs it"},
      {R"(^(scripts/fuzz\.sh|WEIR_SOAK_SECONDS=))", "takes minutes; CI runs the same for seconds"},
      {"─|▲", "is a diagram"},
  };
  return kAll;
}

bool is_exempt(const std::string& text) {
  return std::ranges::any_of(exemptions(), [&](const Exemption& each) { return each.covers(text); });
}

}  // namespace weir::test
