#pragma once

#include "console.h"
#include "weir/config/install.h"
#include "weir/modules/route/kernel/watcher.h"

namespace weir::app {

// A rule file, in force in a policy of its own. Prints the file's warnings.
struct OfflinePolicy {
  enum class Use : uint8_t { Check, RunPackets };

  explicit OfflinePolicy(const std::string& file, Use use = Use::Check)
      : config(load_config(file)), policy({.ports = config.port_names()}) {
    if (use == Use::RunPackets) {
      route::read_tables_once(policy.part<route::Routes>(), config.ports,
                              [](const std::string& text) { print_note("weir: " + text); });
    }
    install(policy, config);
    print_notes(config.warnings);
  }

  Config config;
  Policy policy;
};

}  // namespace weir::app
