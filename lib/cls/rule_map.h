#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace weir {

// A table that a rule keeps between packets, with its keys and values as people spell them. Writer thread
// only, while workers go on using the table. Text that does not fit its type throws InputError.
class RuleMap {
 public:
  struct Summary {
    std::string_view name;
    std::string_view kind;
    std::string key;  // what each looks like
    std::string value;
    uint32_t entries;
    uint32_t capacity;
  };

  virtual ~RuleMap() = default;
  virtual std::string_view name() const = 0;
  virtual Summary summary() const = 0;
  virtual void for_each(
      const std::function<void(const std::string& key, const std::string& value)>& visit) = 0;
  virtual std::optional<std::string> get(std::string_view key) = 0;
  // Throws InputError if there is no room.
  virtual void set(std::string_view key, std::string_view value) = 0;
  // False if there was no such key.
  virtual bool erase(std::string_view key) = 0;
};

}  // namespace weir
