#include "weir/modules/sflow/settings.h"

#include <fmt/core.h>

#include "weir/base/amount.h"
#include "weir/base/duration.h"
#include "weir/base/text.h"
#include "weir/config/section.h"
#include "weir/packet/address_text.h"

namespace weir::sflow {
namespace {

// The unspecified address is none.
std::optional<Address> parse_address(std::string_view text) {
  const std::optional<uint32_t> four = parse_ipv4(text);
  const Address address{four ? *four : parse_ipv6(text).value_or(0), !four};
  return address.value != 0 ? std::optional(address) : std::nullopt;
}

std::optional<Endpoint> parse_endpoint(std::string_view text) {
  if (const std::optional<Address> bare = parse_address(text)) return Endpoint{*bare};
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  const std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  const std::optional<Address> address = parse_address(bracketed ? host.substr(1, host.size() - 2) : host);
  const uint64_t port = parse_number(text.substr(colon + 1)).value_or(0);
  if (!address || address->ipv6 != bracketed || port == 0 || port > UINT16_MAX) return std::nullopt;
  return Endpoint{*address, static_cast<uint16_t>(port)};
}

[[noreturn]] void refuse_value(const Node& node, std::string_view key, std::string_view expected) {
  node.fail(fmt::format("{}: found {}; expected {}", key, quote_for_message(node.text()), expected));
}

std::chrono::seconds parse_interval(const Node& node) {
  using namespace std::chrono_literals;
  constexpr std::string_view kExpected = "whole seconds from 1s to 1h";
  std::chrono::milliseconds interval{};
  try {
    interval = parse_duration(node.text());
  } catch (const InputError&) {
    refuse_value(node, "interval", kExpected);
  }
  if (interval % 1s != 0s || interval > 1h) refuse_value(node, "interval", kExpected);
  return std::chrono::floor<std::chrono::seconds>(interval);
}

void read_export_section(const Node& value, const FileReading& file) {
  constexpr uint64_t kSparsest = 10'000'000;
  const Node& sflow = Section(value, "export", {"sflow"}).require("sflow", "{collector: \"192.0.2.5:6343\"}");
  const Section section(sflow, "sflow", {"collector", "one_in", "interval", "agent"});
  Settings settings;
  const Node& collector = section.require("collector", "\"192.0.2.5:6343\"");
  settings.collector = parse_endpoint(collector.text());
  if (!settings.collector) {
    refuse_value(collector, "collector",
                 "an address and no name, with or without a port, such as \"192.0.2.5:6343\" or "
                 "\"[2001:db8::5]:6343\"");
  }
  if (const Node* one_in = section.find("one_in")) {
    const uint64_t rate = parse_amount(one_in->text()).value_or(0);
    if (rate == 0 || rate > kSparsest) refuse_value(*one_in, "one_in", "a number from 1 to 10M");
    settings.one_in = static_cast<uint32_t>(rate);
  }
  if (const Node* interval = section.find("interval")) settings.interval = parse_interval(*interval);
  if (const Node* agent = section.find("agent")) {
    settings.agent = parse_address(agent->text());
    if (!settings.agent) refuse_value(*agent, "agent", "an IPv4 or IPv6 address");
  }
  file.config.layout.settings.edit<Settings>() = settings;
}

std::string print_export_section(const Config& config) {
  const Settings& settings = config.layout.settings.get<Settings>();
  if (!settings.collector) return "";
  return fmt::format("export: {{sflow: {{collector: {}, one_in: {}, interval: {}s{}}}}}\n",
                     yaml_quoted(settings.collector->text()), settings.one_in, settings.interval.count(),
                     settings.agent ? ", agent: " + yaml_quoted(settings.agent->text()) : "");
}

}  // namespace

std::string Address::text() const {
  return ipv6 ? print_ipv6(value) : print_ipv4(static_cast<uint32_t>(value));
}

std::string Endpoint::text() const {
  return address.ipv6 ? fmt::format("[{}]:{}", address.text(), port)
                      : fmt::format("{}:{}", address.text(), port);
}

constexpr FileSection kExportSection{.key = "export",
                                     .read = read_export_section,
                                     .print = print_export_section,
                                     .differs = [](const Layout& now, const Layout& next) {
                                       return now.settings.get<Settings>() != next.settings.get<Settings>();
                                     }};

}  // namespace weir::sflow
