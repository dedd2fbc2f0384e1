#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "weir/base/error.h"

namespace weir {

struct AddressList;

// How to read a list where its content leaves a choice.
struct ListOptions {
  // Of a table: the address column, or the two that hold a range's ends, by heading or by number from 1. Of
  // JSON: the keys that hold addresses.
  std::vector<std::string> columns;
  std::vector<std::string> ipsets;  // of an `ipset save` file: the sets to take
  bool force = false;               // take a list that looks like a mistake
  bool operator==(const ListOptions&) const = default;
};

// One entry of `sets`, with its list read.
struct DeclaredSet {
  std::string name;
  std::filesystem::path file;  // absolute; empty if it has none
  bool written_out = false;    // the rule file itself holds the addresses
  ListOptions options;
  Position position;
  std::shared_ptr<const AddressList> list;  // never null
};

}  // namespace weir
