#pragma once

#include <functional>
#include "weir/base/node.h"
#include "weir/config/config.h"

namespace weir {

// A rule file while it is being read. Its ports and `host` are known, and its stages are not.
struct FileReading {
  Config& config;

  // Records a mistake, so that one run can show several. False once no more are wanted.
  std::function<bool(const InputError&)> note;
};

// A module's key at the top of a rule file. It has no state, so any thread may use it.
struct FileSection {
  std::string_view key;

  // Puts what it reads in config.layout.settings if a policy needs it, and otherwise in config.extras. Throws
  // InputError at the place of a mistake.
  void (*read)(const Node& value, const FileReading& file);

  // Whole lines that read back the same; none if it is as usual. Null if another section prints it too.
  std::string (*print)(const Config& config) = nullptr;

  // For the report on a reload. Null if the module's DaemonPart tells.
  bool (*differs)(const Layout& now, const Layout& next) = nullptr;

  // Once the stages have been read, for a section that names some. Throws as `read` does.
  void (*check)(const Node& value, Config& config) = nullptr;
};

}  // namespace weir
