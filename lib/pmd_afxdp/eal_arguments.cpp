#include "weir/pmd_afxdp/eal_arguments.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <filesystem>

#include "weir/base/text.h"
#include "weir/netdev/link.h"

namespace weir {
namespace {

// With or without its domain.
bool is_pci_address(std::string name) {
  std::replace_if(
      name.begin(), name.end(), [](unsigned char c) { return std::isxdigit(c) != 0; }, '0');
  const size_t domain = name.find_first_not_of('0');
  return name == "00:00.0" || (domain >= 4 && domain <= 8 && name.substr(domain) == ":00:00.0");
}

}  // namespace

std::vector<std::string> complete_eal_arguments(std::vector<std::string> given, const EalNeeds& needs,
                                                const Warn& warn) {
  const auto has = [&](std::initializer_list<std::string_view> options) {
    return std::any_of(given.begin(), given.end(), [&](const std::string& word) {
      return std::any_of(options.begin(), options.end(),
                         [&](auto option) { return word.starts_with(option); });
    });
  };
  // Left to probe the whole bus, DPDK's own mlx5 driver would take hold of cards that the kernel still
  // drives.
  if (!has({"--no-pci", "-a", "--allow", "-b", "--block"})) {
    const size_t before = given.size();
    for (const std::string& device : needs.devices) {
      if (is_pci_address(device)) given.insert(given.end(), {"-a", device});
    }
    if (given.size() == before) given.emplace_back("--no-pci");
  }
  if (!has({"--log-level"}))
    given.insert(given.end(), {"--log-level=warning", "--log-level=lib.telemetry:error"});

  const bool sized = has({"-m", "--socket-mem"});
  const bool chose_pages =
      has({"--no-huge", "--huge", "--socket-", "--in-memory", "--single-file", "--match-alloc"});
  if (!chose_pages && needs.free_huge_megabytes == 0) {
    if (!needs.transparent_huge_pages || !needs.devices.empty())
      warn(
          "no huge pages are free, so the buffers use ordinary pages, which is slower; `--no-huge` silences "
          "this");
    given.emplace_back("--no-huge");
  }
  // The EAL's own choice, 64 MiB, is too little for two queues.
  if (has({"--no-huge"}) && !sized) given.push_back(fmt::format("-m{}", needs.megabytes));
  return given;
}

size_t free_huge_megabytes(const std::string& folder) {
  size_t kilobytes = 0;
  std::error_code none;
  for (const auto& size : std::filesystem::directory_iterator(folder, none)) {
    const std::string name = size.path().filename();  // hugepages-2048kB
    const size_t each = std::strtoull(name.c_str() + name.find('-') + 1, nullptr, 10);
    kilobytes += each * parse_number(read_first_line(size.path() / "free_hugepages")).value_or(0);
  }
  return kilobytes >> 10;
}

}  // namespace weir
