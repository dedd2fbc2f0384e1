#include "weir/modules/detect/settings.h"

#include <fmt/format.h>
#include <unistd.h>

#include "weir/base/text.h"
#include "weir/cls/stage.h"
#include "weir/config/section.h"
#include "weir/packet/term_text.h"
#include "weir/pipeline/argument.h"

namespace weir::detect {
namespace {

constexpr size_t kMostDetectors = 64;
constexpr size_t kMostProtected = 65536;
constexpr size_t kLongestDetectorName = 128;  // it begins the names of its rules
constexpr size_t kMostNotifyWords = 64;
constexpr size_t kLongestNotifyWord = 4096;

Prefix parse_protected(const Node& node) {
  if (node.kind() != Node::Kind::Scalar)
    node.fail("protect takes addresses and prefixes, such as [203.0.113.0/24]");
  const Term term = parse_term(Field::DstIp, node);
  const std::optional<unsigned> length = term.form == Term::Form::Exact ? term.bits()
                                         : term.form == Term::Form::Masked
                                             ? prefix_length(term.second, term.bits())
                                             : std::nullopt;
  if (!length)
    node.fail(fmt::format("found {}; expected an address or a prefix", quote_for_message(node.text())));
  if (!term.ipv6) return Prefix::around(from_ipv4(static_cast<uint32_t>(term.first)), 96 + *length);
  const Prefix prefix = Prefix::around(term.first, *length);
  if (is_ipv4(prefix.first)) node.fail("this stands for IPv4; write it as IPv4");
  return prefix;
}

PrefixList parse_protect(const Node& node) {
  const std::span<const Node> items = node.one_or_more();
  if (items.empty()) node.fail("the list is empty; give the addresses or prefixes to protect");
  if (items.size() > kMostProtected)
    node.fail(fmt::format("protect takes at most {} prefixes", kMostProtected));
  std::vector<Prefix> prefixes;
  for (const Node& item : items) prefixes.push_back(parse_protected(item));
  return PrefixList(std::move(prefixes));
}

Threshold parse_threshold(const Node& node) {
  constexpr std::string_view kAdvice = "above needs a rate; write {pps: 20k} or {bps: 1G}";
  if (node.kind() != Node::Kind::Map) node.fail(std::string(kAdvice));
  const Section section(node, "above", {"pps", "bps"});
  Threshold above;
  if (const Node* pps = section.find("pps")) above.pps = parse_action_amount(*pps, "pps", 50, 1'000'000'000);
  if (const Node* bps = section.find("bps"))
    above.bps = parse_action_amount(*bps, "bps", 100'000, 10'000'000'000'000);
  if (above == Threshold()) node.fail(std::string(kAdvice));
  return above;
}

std::vector<std::string> parse_notify(const Node& node) {
  if (node.kind() != Node::Kind::List || node.items().empty())
    node.fail(
        "notify takes a list of a program and its arguments, such as [/usr/local/bin/page]; no shell reads "
        "it");
  if (node.items().size() > kMostNotifyWords)
    node.fail(fmt::format("notify takes at most {} words", kMostNotifyWords));
  std::vector<std::string> words;
  for (const Node& word : node.items()) {
    const std::string_view text = word.text();
    if (text.size() > kLongestNotifyWord || text.find('\0') != std::string_view::npos)
      word.fail(
          fmt::format("a word of notify has at most {} bytes, and none that is zero", kLongestNotifyWord));
    words.emplace_back(text);
  }
  if (!words[0].starts_with('/'))
    node.items()[0].fail(
        fmt::format("found {}; give the program by its whole path", quote_for_message(words[0])));
  return words;
}

DetectorSpec parse_detector(const Node& node) {
  const Section section(node, "a detector", {"name", "protect", "above", "mitigate", "notify"});
  const Node& name = section.require("name", "customers");
  DetectorSpec spec{.name = std::string(parse_name(name, "detector"))};
  if (spec.name.size() > kLongestDetectorName)
    name.fail(fmt::format("a detector's name has at most {} bytes", kLongestDetectorName));
  spec.protect = parse_protect(section.require("protect", "[203.0.113.0/24]"));
  spec.above = parse_threshold(section.require("above", "{pps: 20k}"));
  if (const Node* stage = section.find("mitigate")) spec.mitigate = parse_name(*stage, "stage");
  if (const Node* notify = section.find("notify")) spec.notify = parse_notify(*notify);
  return spec;
}

void check_mitigate(const Node& name, Config& config) {
  const std::vector<StageSpec>& stages = config.layout.stages;
  const auto stage = std::find_if(stages.begin(), stages.end(),
                                  [&](const StageSpec& each) { return each.name == name.text(); });
  if (stage == stages.end()) {
    name.fail(fmt::format("unknown stage {}; add {{name: {}}} to `stages`", quote_for_message(name.text()),
                          yaml_scalar(name.text())));
  }
  if (stage->type->name() != "flower")
    name.fail(fmt::format("the stage {} is of type {}, and detect writes flower rules",
                          quote_for_message(stage->name), stage->type->name()));

  // A rule for all packets leaves none for the stages behind it, and for a challenge none in its own.
  const auto mitigating = static_cast<size_t>(stage - stages.begin());
  for (size_t place = 0; place <= mitigating; ++place) {
    const StageSpec& earlier = stages[place];
    const auto jumps = [](const RuleSpec& rule) { return rule.treatment->verdict == Treatment::Kind::Goto; };
    const auto takes_all = [&](const RuleSpec& rule) {
      return rule.match.empty() && !rule.treatment->goes_on();
    };
    if (std::ranges::any_of(config.rules[place], jumps)) return;
    if (earlier.monitor || !earlier.ports.empty() || !earlier.queues.empty() || earlier.type != stage->type ||
        std::ranges::none_of(config.rules[place], takes_all))
      continue;
    config.warnings.push_back(config.warning(
        name.position(),
        fmt::format("a rule of the stage {} decides every packet; give detect an empty stage ahead of it",
                    quote_for_message(earlier.name))));
    return;
  }
}

template <class Items, class Print>
std::string print_each(const Items& items, Print print) {
  std::string out;
  for (const auto& item : items) out.append(out.empty() ? "" : ", ").append(print(item));
  return out;
}

}  // namespace

Settings parse_settings(const Node& section) {
  if (section.items().size() > kMostDetectors)
    section.items()[kMostDetectors].fail(fmt::format("a file may have at most {} detectors", kMostDetectors));
  Settings settings;
  for (const Node& node : section.items()) {
    DetectorSpec spec = parse_detector(node);
    if (std::ranges::count(settings.detectors, spec.name, &DetectorSpec::name) != 0)
      node.find("name")->fail("there is already a detector named " + quote_for_message(spec.name));
    settings.detectors.push_back(std::move(spec));
  }
  return settings;
}

void check_settings(const Node& section, Config& config) {
  for (const Node& node : section.items()) {
    if (const Node* stage = node.find("mitigate")) check_mitigate(*stage, config);
    const Node* const notify = node.find("notify");
    if (notify == nullptr || access(std::string(notify->items()[0].text()).c_str(), X_OK) == 0) continue;
    config.warnings.push_back(
        config.warning(notify->position(),
                       quote_for_message(notify->items()[0].text()) + " is missing, or is not executable"));
  }
}

std::string print_settings(const Settings& settings) {
  std::string out = settings.detectors.empty() ? "" : "detect:\n";
  for (const DetectorSpec& spec : settings.detectors) {
    std::vector<std::string> rates;
    if (spec.above.pps != 0) rates.push_back(fmt::format("pps: {}", spec.above.pps));
    if (spec.above.bps != 0) rates.push_back(fmt::format("bps: {}", spec.above.bps));
    out += fmt::format(
        "  - name: {}\n    protect: [{}]\n    above: {{{}}}\n", yaml_scalar(spec.name),
        print_each(spec.protect.all(), [](const Prefix& prefix) { return print_term(prefix.term()); }),
        fmt::join(rates, ", "));
    if (!spec.mitigate.empty()) out += fmt::format("    mitigate: {}\n", yaml_scalar(spec.mitigate));
    if (!spec.notify.empty()) out += fmt::format("    notify: [{}]\n", print_each(spec.notify, yaml_quoted));
  }
  return out;
}

}  // namespace weir::detect
