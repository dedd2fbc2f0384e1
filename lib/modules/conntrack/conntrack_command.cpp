#include "weir/modules/conntrack/conntrack_command.h"

#include <fmt/core.h>

#include "weir/base/duration.h"
#include "weir/base/table.h"
#include "weir/base/text.h"
#include "weir/packet/term_text.h"
#include "weir/telemetry/report.h"

namespace weir::control {
namespace {

using conntrack::Connection;
using conntrack::kDestination;
using conntrack::kSource;
using conntrack::Tuple;

constexpr size_t kUsualListedConnections = 100;
constexpr size_t kMostListedConnections = 100'000;

std::string_view connection_state(const Connection& connection) {
  return conntrack::kStateNames[static_cast<unsigned>(state_of(connection.original, connection.progress))];
}

// An address or a port counts both before and after its translation.
class ConnectionFilter {
 public:
  explicit ConnectionFilter(const Command& command)
      : protocol_(term(command, "proto", Field::IpProto)),
        source_(term(command, "src", Field::SrcIp)),
        destination_(term(command, "dst", Field::DstIp)),
        address_(term(command, "address", Field::SrcIp)),
        port_(term(command, "port", Field::DstPort)),
        only_translated_(command.flag("nat")) {
    const std::string_view state = command.text("state");
    for (const std::string_view name : conntrack::kStateNames) {
      if (equals_ignoring_case(state, name)) state_ = name;
    }
    if (state_.empty() && !state.empty())
      throw InputError("unknown state " + quote_for_message(state) + suggest(state, conntrack::kStateNames));
  }

  bool operator()(const Connection& connection) const {
    const auto either = [&](auto holds, const Term& wanted, conntrack::Side side) {
      return holds(wanted, connection.original, side) ||
             holds(wanted, connection.reply, conntrack::opposite(side));
    };
    return (!protocol_ || protocol_->holds(connection.original.protocol())) &&
           (!source_ || either(has_address, *source_, kSource)) &&
           (!destination_ || either(has_address, *destination_, kDestination)) &&
           (!address_ || either(has_address, *address_, kSource) ||
            either(has_address, *address_, kDestination)) &&
           (!port_ || either(has_port, *port_, kSource) || either(has_port, *port_, kDestination)) &&
           (!only_translated_ || connection.is_translated()) &&
           (state_.empty() || state_ == connection_state(connection));
  }

 private:
  static std::optional<Term> term(const Command& command, std::string_view key, Field field) {
    if (command.text(key).empty()) return std::nullopt;
    try {
      return parse_term(field, Node(command.text(key), {}));
    } catch (const InputError& error) {
      const std::string_view message = error.what();
      throw InputError(fmt::format("--{}{}", key, message.substr(field_info(field).name.size())));
    }
  }
  static bool has_address(const Term& wanted, const Tuple& tuple, conntrack::Side side) {
    return wanted.ipv6 == tuple.is_ipv6() && wanted.holds(address_number(tuple.address(side), wanted.ipv6));
  }
  static bool has_port(const Term& wanted, const Tuple& tuple, conntrack::Side side) {
    return tuple.has_port(side) && wanted.holds(tuple.port(side));
  }

  std::optional<Term> protocol_;
  std::optional<Term> source_;
  std::optional<Term> destination_;
  std::optional<Term> address_;
  std::optional<Term> port_;
  bool only_translated_;
  std::string_view state_;
};

struct ConnectionListing {
  std::vector<Connection> shown;
  size_t matched = 0;
  conntrack::Tick now = 0;

  uint32_t seconds_left(const Connection& connection) const {
    return (connection.expires - std::min(now, connection.expires)) / conntrack::kTicksInSecond;
  }

  void write(JsonWriter& json, const Connection& connection) const {
    json.field("ip_proto", print_protocol(connection.original));
    json.field("state", connection_state(connection));
    json.field("expires_in", seconds_left(connection));
    json.object("original", [&] { tuple_report(connection.original).write_members(json); });
    json.object("reply", [&] { tuple_report(connection.reply).write_members(json); });
    json.field("translated", connection.is_translated());
  }

  std::string json() const {
    return json_line([&](JsonWriter& out) {
      out.field("matched", matched);
      out.array("connections", [&] {
        for (const Connection& connection : shown) out.object([&] { write(out, connection); });
      });
    });
  }

  std::string text() const {
    Table table({"PROTO", "STATE", "CONNECTION", "TRANSLATED TO", "EXPIRES IN"}, 4);
    for (const Connection& connection : shown) {
      table.add({print_protocol(connection.original), std::string(connection_state(connection)),
                 print_tuple(connection.original),
                 connection.is_translated() ? print_tuple(connection.reply.inverse()) : "-",
                 print_duration(std::chrono::seconds(std::max(seconds_left(connection), 1U)))});
    }
    return table.text();
  }
};

void list_connections(conntrack::Tracking& tracking, const Command& command, Reply& reply) {
  const ConnectionFilter filter(command);
  const conntrack::Connections* const connections = tracking.connections();
  const size_t asked = command.number("rows", kMostListedConnections);
  const size_t most = asked != 0 ? asked : kUsualListedConnections;
  ConnectionListing listing;
  if (connections != nullptr) {
    tracking.for_each([&](const Connection& connection) {
      if (filter(connection) && listing.matched++ < most) listing.shown.push_back(connection);
    });
    listing.now = connections->now();
  }
  reply.output(command.wants_json() ? listing.json() : listing.text());
  if (listing.matched > most)
    reply.note(fmt::format("{} of {} connections are shown; use a filter, or --rows", most, listing.matched));
}

void flush_connections(conntrack::Tracking& tracking, const Command& command, Reply& reply) {
  if (!command.text("rows").empty()) throw InputError("only `conntrack list` takes --rows");
  const bool as_json = command.wants_json();
  const size_t count = tracking.flush(ConnectionFilter(command));
  reply.output(as_json ? json_line([&](JsonWriter& json) { json.field("flushed", count); })
                       : fmt::format("flushed {}\n", count_of(count, "connection")));
}

std::string describe_flush(const Command& command) {
  return describe_command(command, {}, {"proto", "src", "dst", "address", "port", "state"}) +
         (command.flag("nat") ? " --nat" : "");
}

}  // namespace

std::vector<CommandSpec> conntrack_commands(conntrack::Tracking& tracking) {
  const std::vector<std::string_view> arguments = {"format", "proto", "src", "dst", "address",
                                                   "port",   "state", "nat", "rows"};
  const auto on = [&](void (*run)(conntrack::Tracking&, const Command&, Reply&)) {
    return [&tracking, run](const Call& call) {
      run(tracking, call.command, call.reply);
      if (tracking.connections() == nullptr)
        call.reply.note("no rule uses ct_state or NAT, so no connection is tracked");
    };
  };
  return {
      {.name = "conntrack", .op = "list", .arguments = arguments, .run = on(list_connections)},
      {.name = "conntrack",
       .op = "flush",
       .arguments = arguments,
       .run = on(flush_connections),
       .log = describe_flush},
  };
}

}  // namespace weir::control
