#include "weir/modules/flowspec/records.h"

#include "weir/base/error.h"
#include "weir/client/wire.h"

namespace weir::flowspec {
namespace {

template <class Number>
void put_record_number(Bytes& out, Number value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void put_record_text(Bytes& out, ByteView text) {
  put_record_number(out, static_cast<uint32_t>(text.size()));
  out += text;
}

ByteView read_record_text(wire::Reader& in) { return in.bytes(in.number<uint32_t>()); }

template <class Number>
void put_optional(Bytes& out, std::optional<Number> value) {
  put_record_number<uint8_t>(out, value.has_value());
  if (value) put_record_number(out, *value);
}

template <class Number>
void read_optional(wire::Reader& in, std::optional<Number>& value) {
  if (in.number<uint8_t>() != 0) value = in.number<Number>();
}

}  // namespace

void append_record(Bytes& out, const RouteRecord& record) {
  const Actions& actions = record.route.actions;
  put_record_text(out, record.route.nlri);
  put_optional(out, actions.bytes_per_second);
  put_optional(out, actions.packets_per_second);
  put_optional(out, actions.dscp);
  put_record_number<uint8_t>(out, actions.sample);
  put_record_number<uint8_t>(out, actions.go_on);
  put_record_text(out, actions.redirect);
  put_record_number(out, record.state);
  put_record_number(out, record.priority);
  put_record_number(out, record.place);
  put_record_text(out, record.reason);
}

std::vector<RouteRecord> read_records(ByteView bytes) {
  std::vector<RouteRecord> records;
  for (wire::Reader in(bytes); !in.empty();) {
    RouteRecord& record = records.emplace_back();
    Actions& actions = record.route.actions;
    record.route.nlri = read_record_text(in);
    read_optional(in, actions.bytes_per_second);
    read_optional(in, actions.packets_per_second);
    read_optional(in, actions.dscp);
    actions.sample = in.number<uint8_t>() != 0;
    actions.go_on = in.number<uint8_t>() != 0;
    actions.redirect = read_record_text(in);
    record.state = in.number<RouteState>();
    record.priority = in.number<uint32_t>();
    record.place = in.number<uint32_t>();
    record.reason = read_record_text(in);
    if (record.route.nlri.empty() || record.state > RouteState::Gone)
      throw InputError("a route's record is damaged");
  }
  return records;
}

Bytes StageContent::encode() const {
  Bytes out;
  put_record_number<uint64_t>(out, rules.size());
  for (const Rule& rule : rules) {
    put_record_text(out, rule.name);
    put_record_number(out, rule.priority);
    put_record_number<int64_t>(out, rule.time_left.count());
  }
  for (const RouteRecord& route : routes) append_record(out, route);
  return out;
}

StageContent StageContent::decode(ByteView bytes) {
  wire::Reader in(bytes);
  StageContent content;
  for (auto left = in.number<uint64_t>(); left != 0; --left) {
    Rule& rule = content.rules.emplace_back();
    rule.name = read_record_text(in);
    rule.priority = in.number<uint32_t>();
    rule.time_left = std::chrono::milliseconds(in.number<int64_t>());
  }
  content.routes = read_records(in.rest());
  return content;
}

}  // namespace weir::flowspec
