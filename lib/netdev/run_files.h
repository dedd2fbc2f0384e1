// Where weir keeps what must outlive it. Each interface of each network namespace has its own names, and none
// survives a reboot.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace weir {

// /run/weir, or WEIR_RUN_DIR from the environment.
std::filesystem::path run_directory();
std::filesystem::path record_file(unsigned interface_index);
// How the paths of this namespace's folders of run-time changes begin.
std::filesystem::path changes_prefix();
// The notes on kept programs of this namespace.
std::filesystem::path note_file(const std::string& interface_name);
std::vector<std::filesystem::path> all_note_files();

// The folders for pins that lie on a BPF file system, the preferred one first. They need not exist yet.
std::vector<std::filesystem::path> pin_directories();
std::string pin_name(unsigned interface_index);
std::optional<std::filesystem::path> find_pin(unsigned interface_index);
// The pins of every namespace.
std::vector<std::filesystem::path> all_pins();

// Those of this namespace that have a record or a pin, in rising order. They need not exist any more.
std::vector<unsigned> interfaces_with_files();

}  // namespace weir
