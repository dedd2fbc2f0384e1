// The daemon's answer to `overview` or `top` (see docs/protocol.md), from which every monitor takes its
// figures. Monitors are ordinary clients, so none of them can hold the writer up.
#pragma once

#include <chrono>
#include <filesystem>
#include <mutex>
#include <span>

#include "weir/config/yaml.h"

namespace weir::monitor {

inline constexpr size_t kUsualExportedRules = 100;
inline constexpr size_t kMostExportedRules = 10'000;
inline constexpr size_t kMostTopRules = 200;

// `path` is keys joined by slashes. What is missing or null is an empty node, text or list, or zero.
const Node& node_at(const Node& from, std::string_view path);
std::string_view text_at(const Node& from, std::string_view path);
std::span<const Node> items_at(const Node& from, std::string_view path);
double number_at(const Node& from, std::string_view path);

// The text of a number, with 1 and 0 for true and false. Empty for anything else.
std::string_view figure_of(const Node& value);

// Asks the daemon for fresh figures, but pauses so that however many want them, it spends little of its time
// on that. Any thread may use it.
class OverviewSource {
 public:
  OverviewSource(std::filesystem::path socket, size_t most_rules)
      : socket_(std::move(socket)), most_rules_(most_rules) {}

  // Throws Error if the daemon does not answer.
  YamlDocument fetch();

 private:
  const std::filesystem::path socket_;
  const size_t most_rules_;
  std::mutex mutex_;
  std::chrono::steady_clock::time_point not_before_;
};

}  // namespace weir::monitor
