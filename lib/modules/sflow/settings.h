// `export: {sflow: ...}` in the rule file.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "weir/config/file_section.h"
#include "weir/packet/match.h"

namespace weir::sflow {

struct Address {
  FieldValue value = 0;
  bool ipv6 = false;

  std::string text() const;
  bool operator==(const Address&) const = default;
};

struct Endpoint {
  Address address;
  uint16_t port = 6343;

  std::string text() const;
  bool operator==(const Endpoint&) const = default;
};

struct Settings {
  std::optional<Endpoint> collector;  // nothing is exported without one
  std::optional<Address> agent;       // by default the address from which the datagrams leave
  uint32_t one_in = 1000;
  std::chrono::seconds interval{5};  // between counter samples
  bool operator==(const Settings&) const = default;
};

extern const FileSection kExportSection;

}  // namespace weir::sflow
