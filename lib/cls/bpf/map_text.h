// Keys and values of maps as people spell them.
#pragma once

#include "weir/cls/bpf/map.h"
#include "weir/cls/bpf/object_file.h"
#include "weir/cls/rule_map.h"

namespace weir::bpf {

// The type of a map's keys or values.
struct DatumType {
  uint32_t format;
  uint32_t size;

  static DatumType key_of(const weir_map& shape) { return {shape.key_format, shape.key_size}; }
  static DatumType value_of(const weir_map& shape) { return {shape.value_format, shape.value_size}; }

  // Throws InputError.
  Bytes parse(std::string_view text) const;
  // Reads back the same.
  std::string print(ByteView datum) const;
  std::string describe() const;
};

// Also refuses an index past the end of an array.
Bytes parse_map_key(const weir_map& shape, std::string_view text);

class NamedMap final : public RuleMap {
 public:
  explicit NamedMap(const MapDefinition& definition) : name_(definition.name), map_(definition.shape) {}

  Map& map() const noexcept { return map_; }

  std::string_view name() const override { return name_; }
  Summary summary() const override;
  void for_each(const std::function<void(const std::string& key, const std::string& value)>& visit) override;
  std::optional<std::string> get(std::string_view key) override;
  void set(std::string_view key, std::string_view value) override;
  bool erase(std::string_view key) override;

 private:
  std::string print_value(Map::Entry entry) const;

  std::string name_;
  mutable Map map_;
};

}  // namespace weir::bpf
