#include "weir/modules/drops/findings_text.h"

#include <fmt/core.h>

#include <ctime>

#include "weir/base/json.h"
#include "weir/base/table.h"
#include "weir/base/text.h"
#include "weir/modules/drops/address_bytes.h"
#include "weir/packet/term_text.h"

namespace weir::drops {
namespace {

std::string time_text(Time time, bool with_milliseconds = false) {
  const auto whole = std::chrono::floor<std::chrono::seconds>(time);
  const time_t seconds = whole.time_since_epoch().count();
  tm parts{};
  char text[32] = "";
  if (gmtime_r(&seconds, &parts) != nullptr) strftime(text, sizeof text, "%FT%T", &parts);
  return with_milliseconds ? fmt::format("{}.{:03}Z", text, (time - whole).count())
                           : fmt::format("{}Z", text);
}

std::string dropper_text(const Dropper& by) {
  if (by.stage.empty()) return printable(by.cause);
  return printable(by.stage + '/' + by.rule + (by.cause.empty() ? "" : " (" + by.cause + ")"));
}

std::string protocol_text(const DropKey& key) {
  return key.protocol ? print_term({.field = Field::IpProto, .first = *key.protocol}) : "";
}

std::string end_text(ByteView address, std::optional<uint16_t> port) {
  if (address.empty()) return "-";
  if (!port) return address_text(address);
  return address.size() == 4 ? fmt::format("{}:{}", address_text(address), *port)
                             : fmt::format("[{}]:{}", address_text(address), *port);
}

std::string packets_text(Traffic traffic, bool sampled) {
  return fmt::format("{}{}", sampled ? "~" : "", traffic.packets);
}

void write_sum(JsonWriter& json, const Findings::Sum& sum) {
  json.field("first", time_text(sum.first, true));
  json.field("last", time_text(sum.last, true));
  json.field("stage", null_if_empty(sum.by.stage));
  json.field("rule", null_if_empty(sum.by.rule));
  json.field("cause", null_if_empty(sum.by.cause));
  json.field("packets", sum.traffic.packets);
  json.field("bytes", sum.traffic.bytes);
  json.field("sampled", sum.sampled);
}

void write_record(JsonWriter& json, const Record& record) {
  const DropKey& key = record.key;
  write_sum(json, {key.by, record.first, record.last, record.traffic, record.sampled});
  json.field("in_port", key.in_port);
  json.field("src_ip", null_if_empty(address_text(key.source)));
  json.field("dst_ip", null_if_empty(address_text(key.destination)));
  json.field("ip_proto", null_if_empty(protocol_text(key)));
  json.field("src_port", key.source_port);
  json.field("dst_port", key.destination_port);
  json.field("xdp", key.in_kernel);
}

}  // namespace

std::string findings_text(const Findings& found) {
  if (found.matched == 0) return "no drops\n";
  Table latest({"TIME", "DROPPED BY", "PORT", "PROTO", "SOURCE", "DESTINATION", "PACKETS"}, 6);
  for (const Record& record : found.latest) {
    const DropKey& key = record.key;
    latest.add({time_text(record.last), dropper_text(key.by), printable(key.in_port),
                key.protocol ? protocol_text(key) : "-", end_text(key.source, key.source_port),
                end_text(key.destination, key.destination_port),
                packets_text(record.traffic, record.sampled)});
  }
  Table sums({"DROPPED BY", "FIRST", "LAST", "PACKETS"}, 3);
  for (const Findings::Sum& sum : found.sums)
    sums.add({dropper_text(sum.by), time_text(sum.first), time_text(sum.last),
              packets_text(sum.traffic, sum.sampled)});
  return latest.text() + '\n' + sums.text();
}

std::string findings_json(const Findings& found) {
  return json_line([&](JsonWriter& json) {
    json.field("matched", found.matched);
    json.field("packets", found.traffic.packets);
    json.field("bytes", found.traffic.bytes);
    json.field("lost_packets", found.lost_packets);
    json.array("drops", [&] {
      for (const Record& record : found.latest) json.object([&] { write_record(json, record); });
    });
    json.array("rules", [&] {
      for (const Findings::Sum& sum : found.sums) json.object([&] { write_sum(json, sum); });
    });
  });
}

}  // namespace weir::drops
