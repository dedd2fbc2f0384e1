#pragma once

#include <initializer_list>
#include <map>
#include <string>

#include <span>
#include "weir/control/request.h"

namespace weir::control {

// A command's name and arguments. Everything here throws InputError on what a client should not have sent.
class Command {
 public:
  explicit Command(const Request& request);

  // Without reading the arguments. Empty if the request is damaged.
  static std::string_view name_in(const Request& request) noexcept;

  std::string_view name() const { return name_; }

  // Refuses every other argument but `op`.
  void takes(std::span<const std::string_view> keys) const;

  // An argument that was left out is empty, zero or false.
  std::string_view text(std::string_view key) const;
  uint64_t number(std::string_view key, uint64_t most) const;
  bool flag(std::string_view key) const { return number(key, 1) != 0; }
  bool wants_json() const;

 private:
  std::string_view name_;
  std::map<std::string_view, std::string> arguments_;
};

}  // namespace weir::control
