#include "weir/import/tc/hook.h"

#include <fmt/core.h>

#include <algorithm>

namespace weir::tc {
namespace {

constexpr uint32_t kFirstAutomatic = 0x800;  // of tables, and of nodes
constexpr uint32_t kLastId = 0xfff;          // as a table, it stands for the priority's own

// The lowest free node from 0x800 up, and then from 1. A bucket with none left keeps the order of arrival.
uint32_t free_node(Table& table, uint32_t bucket) {
  if (table.full[bucket]) return kLastId;
  for (const uint32_t first : {kFirstAutomatic, 1U}) {
    uint32_t node = first;
    for (auto used = table.nodes.lower_bound(bucket << 12 | node);
         node <= kLastId && used != table.nodes.end() && used->first == (bucket << 12 | node); ++used) {
      ++node;
    }
    if (node < (first == 1 ? kFirstAutomatic : kLastId + 1)) return node;
  }
  table.full.set(bucket);
  return kLastId;
}

void require_mode(Hook::Mode mode, bool exists, Position at) {
  if (exists && mode == Hook::Mode::Add) throw InputError("tc refuses this filter: its handle is taken", at);
  if (!exists && mode == Hook::Mode::Change) throw InputError("there is no such filter to change", at);
}

// What the address says that the priority does not have, if anything.
const char* disagreement(const Priority& priority, const Address& address) {
  if (!address.kind_name.empty() && address.kind_name != priority.kind_name) return "kind of filter";
  return address.protocol.value_or(priority.protocol) != priority.protocol ? "protocol" : nullptr;
}

}  // namespace

Priority& Hook::priority_for(const Address& address, Position at) {
  auto& chain = chains[address.chain.value_or(0)];
  uint32_t number = address.priority;
  if (number == 0) {
    // Each such filter goes ahead of the last.
    const auto first = chain.lower_bound(0x8000);
    number = first == chain.end() ? 0xc000 : first->first - 1;
  }
  const uint16_t protocol = address.protocol.value_or(kAllProtocols);
  const auto [entry, is_new] = chain.try_emplace(number, Priority{address.kind, protocol, address.kind_name});
  Priority& priority = entry->second;
  if (priority.kind_name != address.kind_name || priority.protocol != protocol) {
    throw InputError(
        fmt::format("tc refuses this filter: priority {} already has another {}; give it its own", number,
                    priority.kind_name != address.kind_name ? "kind of filter" : "protocol"),
        at);
  }
  if (is_new && address.kind == Kind::U32) {
    priority.root_table = new_table_id(at);
    tables[priority.root_table].is_root = true;
  }
  return priority;
}

uint32_t Hook::new_table_id(Position at) {
  if (tables.empty()) return last_table_id_ = kFirstAutomatic;
  for (uint32_t tries = 0; tries < kFirstAutomatic; ++tries) {
    last_table_id_ = last_table_id_ < kFirstAutomatic || last_table_id_ >= kLastId - 1 ? kFirstAutomatic + 1
                                                                                       : last_table_id_ + 1;
    if (!tables.contains(last_table_id_)) return last_table_id_;
  }
  throw InputError("tc refuses this filter: the device has too many u32 tables and priorities", at);
}

void Hook::put(const Address& address, Filter filter, Mode mode) {
  Address placed = address;
  if (const auto chain = chains.find(address.chain.value_or(0)); mode == Mode::Change && !address.protocol &&
                                                                 chain != chains.end() &&
                                                                 chain->second.contains(address.priority)) {
    placed.protocol = chain->second.at(address.priority).protocol;
  }
  Priority& priority = priority_for(placed, filter.at);
  if (address.kind == Kind::U32) {
    if (filter.u32.divisor != 0) return put_table(filter);
    if (filter.u32.has_selector) put_node(priority, std::move(filter), mode);
    return;
  }
  const auto same = priority.by_handle.find(filter.handle);
  require_mode(mode, same != priority.by_handle.end(), filter.at);
  if (same != priority.by_handle.end()) {
    *same->second = std::move(filter);
    return;
  }
  if (filter.handle == 0) {
    while (priority.by_handle.contains(priority.first_free_handle)) ++priority.first_free_handle;
    filter.handle = priority.first_free_handle;
  }
  const uint32_t handle = filter.handle;
  priority.by_handle[handle] = priority.filters.insert(priority.filters.end(), std::move(filter));
}

void Hook::put_table(const Filter& filter) {
  if (filter.handle != table_of(filter.handle) << 20)
    throw InputError("a table's handle is written as 2:", filter.at);
  const uint32_t id = filter.handle != 0 ? table_of(filter.handle) : new_table_id(filter.at);
  require_mode(Mode::Add, !tables.try_emplace(id, Table{filter.u32.divisor}).second, filter.at);
}

void Hook::put_node(const Priority& priority, Filter filter, Mode mode) {
  const auto table_named = [&](uint32_t id) -> Table& {
    const auto table = tables.find(id == 0 || id == kLastId ? priority.root_table : id);
    if (table != tables.end()) return table->second;
    throw InputError(
        fmt::format("there is no table {0:x}:; make it first, with `handle {0:x}: u32 divisor 256`", id),
        filter.at);
  };
  if (filter.u32.linked_table != 0 && table_named(filter.u32.linked_table).is_root)
    throw InputError("tc refuses a link to a priority's own table", filter.at);

  if (table_of(filter.handle) != 0 && node_of(filter.handle) != 0) {
    auto& nodes = table_named(table_of(filter.handle)).nodes;
    const auto same = nodes.find(filter.handle & 0xfffff);
    if (same != nodes.end()) {
      require_mode(mode, true, filter.at);
      // The kernel changes what a node does, but keeps its keys.
      same->second.effect = filter.effect;
      if (filter.u32.linked_table != 0) same->second.u32.linked_table = filter.u32.linked_table;
      return;
    }
  }
  require_mode(mode, false, filter.at);
  Table& table = table_named(table_of(filter.u32.home));
  if (table_of(filter.handle) != 0 && &table_named(table_of(filter.handle)) != &table)
    throw InputError("the handle names another table than the filter goes to; name that with `ht`",
                     filter.at);
  const uint32_t bucket = bucket_of(filter.u32.home);
  if (bucket >= table.divisor)
    throw InputError(fmt::format("the table has {} buckets, and none is {:x}", table.divisor, bucket),
                     filter.at);
  const uint32_t node = node_of(filter.handle);
  if (node != 0) require_mode(Mode::Add, table.nodes.contains(bucket << 12 | node), filter.at);
  table.nodes.emplace(bucket << 12 | (node != 0 ? node : free_node(table, bucket)), std::move(filter));
}

void Hook::erase_one(Priority& priority, uint32_t handle, Position at) {
  if (const auto found = priority.by_handle.extract(handle)) {
    priority.filters.erase(found.mapped());
    priority.first_free_handle = std::min(priority.first_free_handle, handle);
  }
  const auto table = tables.find(table_of(handle));
  if (priority.kind != Kind::U32 || table == tables.end()) return;
  if (node_of(handle) != 0) {
    table->second.nodes.erase(handle & 0xfffff);
    table->second.full.reset();
    return;
  }
  bool is_used = table->second.is_root;
  for (const auto& [id, other] : tables) {
    for (const auto& [place, node] : other.nodes) is_used |= node.u32.linked_table == table->first;
  }
  if (is_used)
    throw InputError("tc refuses to delete a priority's own table, or one that a filter links to", at);
  tables.erase(table);
}

void Hook::erase(const Address& address, uint32_t handle, Position at) {
  if (address.priority == 0 && (address.protocol || handle != 0 || !address.kind_name.empty()))
    throw InputError("tc refuses this deletion: with a protocol, a handle or a kind, it needs `prio`", at);
  if (handle != 0 && address.kind_name.empty())
    throw InputError("tc refuses this deletion: with a handle, it needs the kind of filter", at);
  const auto chain = chains.find(address.chain.value_or(0));
  if (chain == chains.end()) return;
  if (address.priority == 0) chain->second.clear();
  if (const auto found = chain->second.find(address.priority); found != chain->second.end()) {
    Priority& priority = found->second;
    if (const char* other = disagreement(priority, address))
      throw InputError(
          fmt::format("tc refuses this deletion: priority {} has another {}", address.priority, other), at);
    if (handle != 0) erase_one(priority, handle, at);
    if (handle == 0 || (priority.kind != Kind::U32 && priority.filters.empty())) chain->second.erase(found);
  }
  std::erase_if(chains, [](const auto& entry) { return entry.second.empty(); });

  // A priority takes its own table with it, and the last one takes all the others.
  std::vector<uint32_t> roots;
  for (const auto& [number, priorities] : chains) {
    for (const auto& [order, priority] : priorities) {
      if (priority.kind == Kind::U32) roots.push_back(priority.root_table);
    }
  }
  std::erase_if(tables, [&](const auto& entry) {
    return roots.empty() ||
           (entry.second.is_root && std::find(roots.begin(), roots.end(), entry.first) == roots.end());
  });
}

}  // namespace weir::tc
