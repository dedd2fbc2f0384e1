// The rule file's `services` and `balancer`. The readers throw InputError at the place of the mistake.
#pragma once

#include <filesystem>

#include "weir/base/node.h"
#include "weir/modules/balancer/balancer.h"

namespace weir {

balance::BalancerSettings read_balancer_settings(const Node& node);

// The entries of `services`. Throws if there are too many.
std::span<const Member> service_declarations(const Node& services);
// Files are named from `directory`.
balance::ServiceSpec read_service(const Member& declaration, const std::filesystem::path& directory);
// Puts the services in order, and checks the limits that hold for all of them together.
void finish_services(const Node& services, balance::BalancerSpec& spec);

// Both sections, as they read back. Empty if there is nothing to say.
std::string print_balancer(const balance::BalancerSpec& spec);

// As the journal of `--state` holds them. Empty if there are none.
std::string print_backend_edits(const balance::BackendEdits& edits);
balance::BackendEdits read_backend_edits(const Node& node);

}  // namespace weir
