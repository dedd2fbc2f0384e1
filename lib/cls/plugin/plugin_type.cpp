#include "weir/cls/plugin/plugin_type.h"

#include <fmt/core.h>

#include <algorithm>

#include "weir/base/parts.h"
#include "weir/base/text.h"
#include "weir/cls/sdk_bridge.h"

namespace weir {
namespace {

constexpr size_t kMaxPluginKeys = 64;

// A match is a part for each key: its text and a zero byte, or nothing if the rule leaves it out.
void decode_values(ByteView match, size_t keys, std::vector<weir_value>& values) {
  for (size_t key = 0; key < keys; ++key) {
    const ByteView part = take_part(match);
    if (!part.empty() && part.back() != '\0')
      throw InputError("the match is not one that this stage can read");
    values.push_back(part.empty() ? weir_value{} : weir_value{part.data(), part.size() - 1});
  }
}

class PluginClassifier final : public Classifier {
 public:
  PluginClassifier(const weir_plugin& plugin, std::vector<RuleId> ids,
                   std::span<const weir_value* const> rules)
      : plugin_(plugin),
        ids_(std::move(ids)),
        state_(plugin.build(rules.data(), rules.size()), plugin.destroy) {
    if (!state_)
      throw InputError(
          fmt::format("the plug-in for {} could not build the stage", quote_for_message(plugin.type)));
  }

  void classify(const Burst& burst, PacketMask packets, Matches& found) const noexcept override {
    weir_packet described[kMaxBurst];
    weir_finding findings[kMaxBurst] = {};
    size_t count = 0;
    for (const unsigned i : Bits(packets)) described[count++] = describe_packet(burst, i);
    if (count != 0) plugin_.classify(state_.get(), described, count, findings);

    const weir_finding* finding = findings;
    for (const unsigned i : Bits(packets)) {
      const auto [result, rule] = *finding++;
      if (result == WEIR_NO_MATCH) {
        found.rule[i] = kNoRule;
      } else if (rule < ids_.size()) {
        record_result(found, i, ids_[rule], result);
      } else {
        record_result(found, i, kNoRule, WEIR_ABORTED);
      }
    }
  }
  WordSet words_read() const noexcept override { return kSdkWords; }

 private:
  const weir_plugin& plugin_;
  std::vector<RuleId> ids_;  // in the order that the plug-in was given the rules
  std::unique_ptr<void, void (*)(void*)> state_;
};

class PluginStage final : public Stage {
 public:
  PluginStage(const weir_plugin& plugin, size_t keys) : plugin_(plugin), keys_(keys) {}

  void admit(RuleId /*id*/, ByteView match) override {
    std::vector<weir_value> values;
    decode_values(match, keys_, values);
    size_t blamed = keys_;
    if (const char* fault = plugin_.check(values.data(), &blamed)) throw InputError(fault);
  }

  std::unique_ptr<Classifier> prepare(const StageUpdate& update) override {
    std::vector<StageRule> all;
    for (RuleId id = 0; id < update.rules.id_limit(); ++id) {
      if (const std::optional<StageRule> rule = update.rules.by_id(id)) all.push_back(*rule);
    }
    std::sort(all.begin(), all.end(),
              [](const StageRule& a, const StageRule& b) { return a.order < b.order; });

    std::vector<RuleId> ids;
    std::vector<const weir_value*> rules;
    std::vector<weir_value> values;
    values.reserve(all.size() * keys_);  // so that they stay in place
    for (const StageRule& rule : all) {
      ids.push_back(rule.id);
      rules.push_back(values.data() + values.size());
      decode_values(rule.match, keys_, values);
    }
    return std::make_unique<PluginClassifier>(plugin_, std::move(ids), rules);
  }

 private:
  const weir_plugin& plugin_;
  size_t keys_;
};

class PluginType final : public StageType {
 public:
  PluginType(const weir_plugin& plugin, std::string file, std::vector<std::string_view> keys)
      : plugin_(plugin), file_(std::move(file)), keys_(std::move(keys)) {}

  std::string_view name() const override { return plugin_.type; }
  std::string_view plugin_file() const override { return file_; }
  std::span<const std::string_view> keys() const override { return keys_; }

  void parse(const Node& rule, const RuleContext& /*context*/, Bytes& match) const override {
    const size_t start = match.size();
    for (const std::string_view key : keys_) {
      const Node* const value = rule.find(key);
      append_part(match, value != nullptr ? std::string(value->text()) + '\0' : "");
    }
    std::vector<weir_value> values;
    decode_values(ByteView(match).substr(start), keys_.size(), values);
    size_t blamed = keys_.size();
    const char* const fault = plugin_.check(values.data(), &blamed);
    if (fault == nullptr) return;
    const Node* const value = blamed < keys_.size() ? rule.find(keys_[blamed]) : nullptr;
    (value != nullptr ? *value : rule).fail(fault);
  }

  std::string print(ByteView match) const override {
    std::vector<weir_value> values;
    decode_values(match, keys_.size(), values);
    std::string text;
    for (size_t key = 0; key < keys_.size(); ++key) {
      if (values[key].text == nullptr) continue;
      text += fmt::format("{}{}: {}", text.empty() ? "" : ", ", keys_[key],
                          yaml_value({values[key].text, values[key].size}));
    }
    return text;
  }

  std::unique_ptr<Stage> create(std::span<const std::string> /*ports*/) const override {
    return std::make_unique<PluginStage>(plugin_, keys_.size());
  }

 private:
  const weir_plugin& plugin_;
  std::string file_;
  std::vector<std::string_view> keys_;
};

void require_plain_word(std::string_view what, std::string_view word) {
  if (!word.empty() &&
      word.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string_view::npos)
    return;
  throw InputError(
      fmt::format("has the {} {}; expected small letters, digits and _", what, quote_for_message(word)));
}

}  // namespace

std::unique_ptr<StageType> make_plugin_type(const weir_plugin& plugin, std::string file) {
  if (plugin.version != WEIR_PLUGIN_VERSION) {
    throw InputError(fmt::format(
        "was built for version {} of <weir/sdk/plugin.h>, but this weir has version {}; rebuild it",
        plugin.version, WEIR_PLUGIN_VERSION));
  }
  if (plugin.type == nullptr || plugin.keys == nullptr || plugin.check == nullptr ||
      plugin.build == nullptr || plugin.classify == nullptr || plugin.destroy == nullptr) {
    throw InputError("leaves a member of weir_plugin_entry null");
  }
  require_plain_word("type", plugin.type);
  constexpr std::string_view kCommonKeys[] = {"name", "priority", "actions", "verdict"};
  std::vector<std::string_view> keys;
  for (const char* const* key = plugin.keys; *key != nullptr; ++key) {
    require_plain_word("key", *key);
    if (std::count(std::begin(kCommonKeys), std::end(kCommonKeys), *key) +
            std::count(keys.begin(), keys.end(), *key) !=
        0)
      throw InputError(fmt::format("has the key {}, which its rules have already", quote_for_message(*key)));
    if (keys.size() == kMaxPluginKeys) throw InputError(fmt::format("has more than {} keys", kMaxPluginKeys));
    keys.emplace_back(*key);
  }
  return std::make_unique<PluginType>(plugin, std::move(file), std::move(keys));
}

}  // namespace weir
