#include "weir/telemetry/overview.h"

#include <algorithm>
#include <charconv>
#include <thread>

#include "weir/client/client.h"

namespace weir::monitor {

const Node& node_at(const Node& from, std::string_view path) {
  static const Node missing;
  const Node* node = &from;
  while (!path.empty()) {
    const std::string_view key = path.substr(0, path.find('/'));
    path.remove_prefix(std::min(key.size() + 1, path.size()));
    node = node->kind() == Node::Kind::Map ? node->find(key) : nullptr;
    if (node == nullptr) return missing;
  }
  return *node;
}

std::string_view text_at(const Node& from, std::string_view path) {
  const Node& node = node_at(from, path);
  return node.kind() == Node::Kind::Scalar ? node.text() : std::string_view();
}

std::span<const Node> items_at(const Node& from, std::string_view path) {
  const Node& node = node_at(from, path);
  return node.kind() == Node::Kind::List ? node.items() : std::span<const Node>();
}

double number_at(const Node& from, std::string_view path) {
  const std::string_view text = figure_of(node_at(from, path));
  double number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

std::string_view figure_of(const Node& value) {
  const std::string_view text = text_at(value, "");
  if (text == "true" || text == "false") return text == "true" ? "1" : "0";
  const bool is_number = text.find_first_not_of("0123456789.") == std::string_view::npos &&
                         std::count(text.begin(), text.end(), '.') <= 1;
  return is_number ? text : std::string_view();
}

YamlDocument OverviewSource::fetch() {
  using namespace std::chrono_literals;
  using Clock = std::chrono::steady_clock;
  const std::lock_guard lock(mutex_);
  std::this_thread::sleep_until(not_before_);
  const Clock::time_point start = Clock::now();
  not_before_ = start + 50ms;
  const client::Answer answer =
      client::Client(socket_, 5s).command("overview", {{"rules", std::to_string(most_rules_)}});
  const Clock::time_point end = Clock::now();
  not_before_ = end + std::clamp<Clock::duration>(10 * (end - start), 50ms, 1s);
  return YamlDocument(answer.output);
}

}  // namespace weir::monitor
