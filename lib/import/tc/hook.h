// The filters of one device's ingress, or of a shared block, kept as the kernel keeps them.
#pragma once

#include <bitset>
#include <list>

#include "weir/import/tc/filter.h"

namespace weir::tc {

enum class Kind : uint8_t { Flower, U32, Bpf };

// What a `tc filter` command says before its options.
struct Address {
  std::optional<uint32_t> chain;
  uint32_t priority = 0;  // 0 if none is given
  std::optional<uint16_t> protocol;
  Kind kind = Kind::Flower;
  std::string kind_name;  // which tells matchall from flower; a deletion may have none
};

struct Priority {
  Kind kind;
  uint16_t protocol;
  std::string kind_name;
  uint32_t root_table = 0;    // for u32
  std::list<Filter> filters;  // for the others, oldest first
  std::map<uint32_t, std::list<Filter>::iterator> by_handle;
  uint32_t first_free_handle = 1;  // none below it is free
};

struct Table {
  unsigned divisor = 1;
  bool is_root = false;
  std::multimap<uint32_t, Filter> nodes;  // by bucket and node
  std::bitset<u32::kMaxBuckets> full;     // buckets known to have no free node
};

// Each edit throws InputError where the kernel would refuse it.
struct Hook {
  enum class Mode : uint8_t { Add, Replace, Change };

  void put(const Address& address, Filter filter, Mode mode);
  // A whole priority or chain if the address has less.
  void erase(const Address& address, uint32_t handle, Position at);
  bool empty() const { return chains.empty(); }

  std::vector<std::string> devices;
  std::map<uint32_t, std::map<uint32_t, Priority>> chains;
  std::map<uint32_t, Table> tables;  // shared by all the priorities

 private:
  Priority& priority_for(const Address& address, Position at);
  uint32_t new_table_id(Position at);
  void erase_one(Priority& priority, uint32_t handle, Position at);
  void put_table(const Filter& filter);
  void put_node(const Priority& priority, Filter filter, Mode mode);

  uint32_t last_table_id_ = 0;
};

}  // namespace weir::tc
