#pragma once

#include "console.h"
#include "weir/config/install.h"

namespace weir::app {

// A rule file, in force in a policy of its own. Prints the file's warnings.
struct OfflinePolicy {
  explicit OfflinePolicy(const std::string& file)
      : config(load_config(file)), policy({.ports = config.port_names()}) {
    install(policy, config);
    print_notes(config.warnings);
  }

  Config config;
  Policy policy;
};

}  // namespace weir::app
