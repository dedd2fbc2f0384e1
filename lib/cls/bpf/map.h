#pragma once

#include <array>
#include <atomic>

#include "weir/base/bytes.h"
#include "weir/base/keyed_hash.h"
#include "weir/base/zeroed_block.h"
#include "weir/sdk/bpf.h"

namespace weir::bpf {

inline constexpr uint32_t kMaxKeyBytes = 256;
inline constexpr uint32_t kMaxValueBytes = 256;
inline constexpr size_t kMaxMapBytes = size_t{256} << 20;  // of all the maps of one rule

// A hash or array map. Any number of threads may use it at once; none locks, waits or allocates.
//
// Each bucket of a hash map is a lock-free list (Michael, SPAA 2002) of entries from a fixed pool. An entry
// is used again at once after its deletion, so every link counts its changes, and a reader checks that the
// link which led it to an entry still stands.
class Map {
 public:
  using Entry = uint32_t;
  static constexpr Entry kNone = UINT32_MAX;

  // Null if the shape is good.
  static const char* fault_in(const weir_map& shape);
  static size_t bytes_for(const weir_map& shape);

  explicit Map(const weir_map& shape);

  const weir_map& shape() const noexcept { return shape_; }

  Entry find(const void* key) noexcept;
  weir_map_status update(const void* key, const void* value, uint64_t mode) noexcept;
  weir_map_status erase(const void* key) noexcept;
  // What update would return.
  weir_map_status foresee_update(const void* key, uint64_t mode) noexcept;

  // Programs read and write the values in place.
  const void* values() const noexcept { return values_; }
  uint32_t value_offset(Entry entry) const noexcept { return entry * value_words_ * 8; }
  void read_value(Entry entry, void* into) const noexcept;

  // Every entry in use is below the limit. read_key returns false for one that is not in use.
  Entry entry_limit() const noexcept;
  bool read_key(Entry entry, void* into) noexcept;

 private:
  using Word = std::atomic<uint64_t>;
  using Padded = std::array<uint64_t, kMaxKeyBytes / 8>;

  // The outcome of a search. The links are as it saw them.
  struct SearchResult {
    Entry entry;
    uint64_t bucket_link;
    uint64_t entry_link;
  };

  static Padded pad(const void* bytes, uint32_t size) noexcept;
  Word& bucket_of(const Padded& key) const noexcept;
  Word* node(Entry entry) const noexcept {
    return nodes_ + size_t{entry} * (1 + key_words_);
  }  // link, then key
  SearchResult search(Word& bucket, const Padded& key) noexcept;
  void write_value(Entry entry, const void* from) noexcept;
  Entry take_entry() noexcept;
  void give_back(Entry entry) noexcept;

  const weir_map shape_;
  const uint32_t key_words_;
  const uint32_t value_words_;
  const uint32_t bucket_mask_;
  KeyedHash hash_;
  ZeroedBlock memory_;
  Word* values_;
  Word* nodes_ = nullptr;
  Word* buckets_ = nullptr;

  alignas(64) Word free_list_ = 0;
  std::atomic<Entry> never_used_ = 0;
};

}  // namespace weir::bpf
