#pragma once

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "weir/base/error.h"

namespace weir {

struct AddressList;

enum class ListFormat : uint8_t { Auto, Plain, Csv, Json, Ipset, Nft, Rir };
inline constexpr std::string_view kListFormatNames[] = {"auto",  "plain", "csv", "json",
                                                        "ipset", "nft",   "rir"};

// A row is taken only if its `column` has one of the values.
struct RowFilter {
  std::string column;
  std::vector<std::string> values;
  bool operator==(const RowFilter&) const = default;
};

// How to read a list where its content leaves a choice.
struct ListOptions {
  // Of a table: the address column, and perhaps that of its length or last address, by heading or by number
  // from 1. Of JSON: the keys that hold addresses.
  std::vector<std::string> columns;
  std::vector<std::string> ipsets;  // of a dump of ipset or nft: the sets to take
  bool force = false;               // take a list that looks like a mistake
  ListFormat format = ListFormat::Auto;
  std::vector<RowFilter> where;
  std::string pattern;  // in RE2's syntax; empty if there is none
  bool operator==(const ListOptions&) const = default;
};

// Where a list is downloaded from, and within which limits.
struct FeedSpec {
  std::string url;  // empty if the set has none
  std::chrono::milliseconds refresh = std::chrono::hours(1);
  std::chrono::milliseconds timeout{0};  // zero for the usual
  uint64_t max_size = 64'000'000;
  bool operator==(const FeedSpec&) const = default;

  std::chrono::milliseconds time_limit() const {
    if (timeout.count() != 0) return timeout;
    return std::clamp<std::chrono::milliseconds>(refresh, std::chrono::seconds(10), std::chrono::minutes(2));
  }
};

// One entry of `sets`, with its list read.
struct DeclaredSet {
  std::string name;
  std::filesystem::path file;  // absolute; empty if it has none
  bool written_out = false;    // the rule file itself holds the addresses
  FeedSpec feed;
  ListOptions options;
  Position position;
  std::shared_ptr<const AddressList> list;  // never null; empty with a feed, which only the daemon reads
};

}  // namespace weir
