// What libFuzzer can be aimed at. All of it runs on libFuzzer's one thread.
#pragma once

#include <filesystem>
#include <functional>
#include <vector>

#include "weir/base/bytes.h"
#include "weir/config/config.h"

namespace weir::fuzz {

struct Target {
  // A crash is a finding, and so is any exception that it lets out.
  std::function<void(ByteView input)> run;
  std::vector<Bytes> seeds;  // beside the files in seeds/NAME
};

// Each is called once, before the process is confined to `scratch`.
Target packet_target(const std::filesystem::path& scratch);
Target rules_target(const std::filesystem::path& scratch);
Target list_target(const std::filesystem::path& scratch);
Target flowspec_target(const std::filesystem::path& scratch);
Target tc_target(const std::filesystem::path& scratch);
Target ovs_target(const std::filesystem::path& scratch);
Target classbench_target(const std::filesystem::path& scratch);
Target state_target(const std::filesystem::path& scratch);
Target protocol_target(const std::filesystem::path& scratch);

// From now on the process can open no file outside `scratch`, make no socket and load no plug-in.
void confine_to(const std::filesystem::path& scratch);

// Returns `file`.
const std::filesystem::path& write_file(const std::filesystem::path& file, ByteView content);

// For a rule file that weir itself wrote. Throws Error, which shows the file, unless it loads.
Config load_own_output(const std::string& yaml, const std::filesystem::path& scratch);

}  // namespace weir::fuzz
