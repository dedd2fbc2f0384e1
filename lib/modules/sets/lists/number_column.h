// Numbers beside single addresses, in a column or under a key of their own. They may be prefix lengths.
#pragma once

#include "weir/modules/sets/lists/address_list.h"

namespace weir {

// What a heading or a key says of the values under it.
enum class ColumnName : uint8_t {
  Unknown,
  Port,
  Count,
  MaybeLength,  // such as `len`, which a packet has too
  Length,       // such as `prefix`
  First,        // of a range
  Last,
};
ColumnName judge_column_name(std::string_view name);

// Whether a prefix of that length starts at the address.
bool fits_length(const sets::AnyRange& address, uint64_t length);

// A column that `column` does not name, and whose own name does not settle the matter. It is judged by all
// its rows. Belongs to one thread.
class NumberColumn {
 public:
  NumberColumn(ColumnName name, bool follows_address) : name_(name), follows_address_(follows_address) {}

  // Widens the address only under a name such as `len`, and only if the length fits.
  void read(std::string_view cell, sets::AnyRange& address);

  // Refuses the list if it can be read either way. The two are what `column` would call the columns.
  void require_clear(std::string_view address, std::string_view number, const ListBuilder& list) const;

 private:
  bool is_clear() const;

  ColumnName name_;
  bool follows_address_;
  size_t numbers_ = 0;
  size_t in_range_ = 0;
  size_t fitting_ = 0;
  size_t host_bits_ = 0;  // behind the fitting lengths; each halves the chance of a coincidence
  size_t block_sizes_ = 0;
};

}  // namespace weir
