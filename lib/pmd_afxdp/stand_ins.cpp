#include "weir/pmd_afxdp/stand_ins.h"

#include <fmt/core.h>

#include "weir/base/error.h"
#include "weir/xdp/cleanup.h"

namespace weir {
namespace {

std::vector<std::string> names_of(std::span<const PortSpec> ports) {
  std::vector<std::string> names;
  for (const PortSpec& port : ports) names.push_back(port.name);
  return names;
}

HostFilter make_host_filter(const HostSpec& host, std::span<const PortSpec> ports) {
  require_means_to_bind();
  return {host, names_of(ports)};
}

std::optional<Link> interface_of(const PortSpec& port) {
  return port.iface.empty() ? std::nullopt : read_link(port.iface);
}

}  // namespace

StandIns::StandIns(std::vector<PortSpec> ports, const HostSpec& host, OnExit on_exit, std::string control,
                   Warn warn)
    : ports_(std::move(ports)),
      on_exit_(on_exit),
      control_(std::move(control)),
      warn_(std::move(warn)),
      host_(make_host_filter(host, ports_)),
      plans_(names_of(ports_), queues_to_filter(ports_)) {
  for (size_t port = 0; port < ports_.size(); ++port) {
    if (const std::optional<Link> link = interface_of(ports_[port])) tracker_.follow(port, link->index);
  }
}

const std::shared_ptr<XdpProgram>& StandIns::program_for(PortIndex port, bool in_bond) {
  std::shared_ptr<XdpProgram>& program = programs_[{port, in_bond}];
  if (!program) {
    program = std::make_shared<XdpProgram>(host_, plans_, weir_settings{.port = port, .in_bond = in_bond},
                                           nullptr, &tracker_);
  }
  return program;
}

void StandIns::filter(PortIndex port, const Link& link, bool in_bond) {
  // A program on a bond would keep the members that it is about to get from having their own.
  if (can_bind_members(ports_[port], link) || has_kept_program(link.index)) return;
  FilteredLink filtered(check_held_link(ports_[port], link, warn_), warn_, program_for(port, in_bond),
                        control_);
  filtered.set_on_exit(on_exit_);
  filtered.attach();
  filtered.confirm_start();
}

void StandIns::filter_new() {
  const auto attempt = [this](const PortSpec& port, const auto& step) {
    try {
      step();
    } catch (const Error& error) {
      if (said_.insert(error.what()).second)
        warn_(fmt::format("{} is not filtered yet: {}", describe_port(port), error.what()));
    }
  };
  std::vector<PortIndex> missing;
  for (PortIndex port = 0; port < static_cast<PortIndex>(ports_.size()); ++port) {
    const std::optional<Link> own = interface_of(ports_[port]);
    if (!ports_[port].iface.empty() && (!own || own->kind == "bond")) missing.push_back(port);
    if (!own) continue;
    for (const Link& link : links_to_bind(ports_[port], *own))
      attempt(ports_[port], [&] { filter(port, link, link.index != own->index); });
    attempt(ports_[port], [&] { tracker_.follow(port, own->index); });
  }
  // The verifier would take longer than an interface does to come up.
  for (const PortIndex port : missing) {
    for (const bool in_bond : {false, true}) program_for(port, in_bond);
  }
}

void StandIns::lift() const {
  for (const PortSpec& port : ports_) {
    if (!interface_of(port)) continue;
    for (const CleanedInterface& each : clean_up({&port.iface, 1}).interfaces) {
      for (const std::string& problem : each.problems) warn_(fmt::format("{}: {}", each.name, problem));
    }
  }
}

}  // namespace weir
