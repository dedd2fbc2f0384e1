// A stage type whose rules look for a string in the payload:
//
//   {name: probe, text: "/etc/passwd", within: 200, verdict: drop}
#include <weir/sdk/plugin.h>

#include <charconv>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace {

enum Key { kText, kWithin };
constexpr const char* kKeys[] = {"text", "within", nullptr};

struct Search {
  std::string text;
  size_t within;  // how many bytes of the payload to look at
};
using Searches = std::vector<Search>;

std::optional<size_t> read_within(const weir_value& value) {
  size_t within = SIZE_MAX;
  if (value.text == nullptr) return within;
  const auto [end, error] = std::from_chars(value.text, value.text + value.size, within);
  return error == std::errc() && end == value.text + value.size ? std::optional(within) : std::nullopt;
}

const char* check(const weir_value* rule, size_t* key) {
  *key = kText;
  if (rule[kText].size == 0) return "the rule needs `text`, the string to look for";
  *key = kWithin;
  if (read_within(rule[kWithin]).value_or(0) < rule[kText].size)
    return "`within` must be a number of bytes, no less than the length of `text`";
  return nullptr;
}

void* build(const weir_value* const* rules, size_t count) {
  try {
    auto searches = std::make_unique<Searches>();
    for (size_t i = 0; i < count; ++i)
      searches->push_back({{rules[i][kText].text, rules[i][kText].size}, *read_within(rules[i][kWithin])});
    return searches.release();
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

void classify(const void* classifier, const weir_packet* packets, size_t count, weir_finding* findings) {
  const auto& searches = *static_cast<const Searches*>(classifier);
  for (size_t i = 0; i < count; ++i) {
    const weir_packet& packet = packets[i];
    if (packet.payload == WEIR_ABSENT || packet.payload >= packet.length) continue;
    for (weir_u32 rule = 0; rule < searches.size(); ++rule) {
      const Search& search = searches[rule];
      const size_t size = std::min<size_t>(packet.length - packet.payload, search.within);
      if (memmem(packet.data + packet.payload, size, search.text.data(), search.text.size()) == nullptr)
        continue;
      findings[i] = {WEIR_MATCH, rule};
      break;
    }
  }
}

void destroy(void* classifier) { delete static_cast<Searches*>(classifier); }

}  // namespace

const weir_plugin weir_plugin_entry = {WEIR_PLUGIN_VERSION, "search", kKeys, check, build, classify, destroy};
