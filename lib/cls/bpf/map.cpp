#include "weir/cls/bpf/map.h"

#include <bit>

namespace weir::bpf {
namespace {

// A link holds the next entry plus one, a mark that says its own entry is deleted, and a count of changes.
constexpr uint64_t kDeleted = uint64_t{1} << 27;
constexpr uint64_t kOneChange = kDeleted << 1;
static_assert(kMaxMapBytes / 8 < kDeleted);

Map::Entry entry_of(uint64_t link) { return static_cast<Map::Entry>(link & (kDeleted - 1)) - 1; }
uint64_t relinked(uint64_t link, Map::Entry to) { return ((link & -kOneChange) + kOneChange) | (to + 1U); }

uint32_t words_for(uint32_t bytes) { return (bytes + 7) / 8; }

bool format_fits(uint32_t format, uint32_t size) {
  if (format == WEIR_AS_NUMBER) return size <= 8;
  return format == WEIR_AS_HEX || format == WEIR_AS_TEXT || (format == WEIR_AS_IPV4 && size == 4) ||
         (format == WEIR_AS_IPV6 && size == 16);
}

weir_map_status status_of_update(bool present, uint64_t mode) {
  if (present) return mode == WEIR_IF_ABSENT ? WEIR_EXISTS : WEIR_DONE;
  return mode == WEIR_IF_PRESENT ? WEIR_NOT_FOUND : WEIR_DONE;
}

}  // namespace

const char* Map::fault_in(const weir_map& shape) {
  if (shape.key_size == 0 || shape.key_size > kMaxKeyBytes) return "whose keys are not of 1 to 256 bytes";
  if (shape.value_size == 0 || shape.value_size > kMaxValueBytes)
    return "whose values are not of 1 to 256 bytes";
  if (shape.capacity == 0) return "with room for no entry";
  const bool known = shape.kind == WEIR_HASH || (shape.kind == WEIR_ARRAY && shape.key_size == sizeof(Entry));
  if (!known || !format_fits(shape.key_format, shape.key_size) ||
      !format_fits(shape.value_format, shape.value_size))
    return "of an unknown kind";
  return nullptr;
}

size_t Map::bytes_for(const weir_map& shape) {
  const size_t capacity = shape.capacity;
  const size_t values = capacity * words_for(shape.value_size);
  return 8 * (shape.kind == WEIR_ARRAY
                  ? values
                  : values + capacity * (1 + words_for(shape.key_size)) + std::bit_ceil(capacity));
}

Map::Map(const weir_map& shape)
    : shape_(shape),
      key_words_(words_for(shape.key_size)),
      value_words_(words_for(shape.value_size)),
      bucket_mask_(std::bit_ceil(shape.capacity) - 1),
      memory_(bytes_for(shape)),
      values_(reinterpret_cast<Word*>(memory_.data())) {
  std::memset(memory_.data(), 0, memory_.size());  // so that no worker takes the page faults
  if (shape.kind == WEIR_ARRAY) return;
  nodes_ = values_ + size_t{shape.capacity} * value_words_;
  buckets_ = node(shape.capacity);
}

Map::Padded Map::pad(const void* bytes, uint32_t size) noexcept {
  static_assert(kMaxValueBytes <= sizeof(Padded));
  Padded padded;  // only the words that hold some of the bytes are set
  padded[(size - 1) / 8] = 0;
  std::memcpy(padded.data(), bytes, size);
  return padded;
}

Map::Word& Map::bucket_of(const Padded& key) const noexcept {
  return buckets_[hash_({reinterpret_cast<const char*>(key.data()), key_words_ * sizeof(uint64_t)}) &
                  bucket_mask_];
}

Map::SearchResult Map::search(Word& bucket, const Padded& key) noexcept {
  while (true) {
    uint64_t first = bucket.load();
    Word* from = &bucket;
    for (uint64_t link = first;;) {
      const Entry entry = entry_of(link);
      if (entry == kNone) return {kNone, first, 0};
      Word* const words = node(entry);
      const uint64_t next = words[0].load();
      uint32_t same = 0;
      while (same < key_words_ && words[1 + same].load(std::memory_order_acquire) == key[same]) ++same;
      if (from->load() != link) break;

      if ((next & kDeleted) == 0) {
        if (same == key_words_) return {entry, first, next};
        from = words;
        link = next;
        continue;
      }
      const uint64_t past = relinked(link, entry_of(next));
      if (!from->compare_exchange_strong(link, past)) break;
      give_back(entry);
      link = past;
      if (from == &bucket) first = past;
    }
  }
}

Map::Entry Map::find(const void* key) noexcept {
  if (shape_.kind == WEIR_ARRAY)
    return load_unaligned<Entry>(key) < shape_.capacity ? load_unaligned<Entry>(key) : kNone;
  const Padded padded = pad(key, shape_.key_size);
  return search(bucket_of(padded), padded).entry;
}

weir_map_status Map::foresee_update(const void* key, uint64_t mode) noexcept {
  const bool present = find(key) != kNone;
  const bool has_room =
      shape_.kind == WEIR_HASH && (never_used_ < shape_.capacity || entry_of(free_list_) != kNone);
  const weir_map_status status = status_of_update(present, mode);
  return status == WEIR_DONE && !present && !has_room ? WEIR_FULL : status;
}

weir_map_status Map::update(const void* key, const void* value, uint64_t mode) noexcept {
  if (shape_.kind == WEIR_ARRAY) {
    const Entry entry = find(key);
    const weir_map_status status = status_of_update(entry != kNone, mode);
    if (status != WEIR_DONE || entry == kNone) return status != WEIR_DONE ? status : WEIR_FULL;
    write_value(entry, value);
    return WEIR_DONE;
  }
  const Padded padded = pad(key, shape_.key_size);
  Word& bucket = bucket_of(padded);
  while (true) {
    SearchResult seen = search(bucket, padded);
    const weir_map_status status = status_of_update(seen.entry != kNone, mode);
    if (status != WEIR_DONE) return status;
    if (seen.entry != kNone) {
      write_value(seen.entry, value);
      return WEIR_DONE;
    }
    const Entry entry = take_entry();
    if (entry == kNone) return WEIR_FULL;
    Word* const words = node(entry);
    for (uint32_t i = 0; i < key_words_; ++i) words[1 + i].store(padded[i], std::memory_order_release);
    write_value(entry, value);
    words[0].store(relinked(words[0].load(), entry_of(seen.bucket_link)), std::memory_order_release);
    // Entries join only at the front, so if that is unchanged, the key is still absent.
    if (bucket.compare_exchange_strong(seen.bucket_link, relinked(seen.bucket_link, entry))) return WEIR_DONE;
    give_back(entry);
  }
}

weir_map_status Map::erase(const void* key) noexcept {
  if (shape_.kind == WEIR_ARRAY) return update(key, Padded{}.data(), WEIR_IF_PRESENT);
  const Padded padded = pad(key, shape_.key_size);
  Word& bucket = bucket_of(padded);
  while (true) {
    SearchResult seen = search(bucket, padded);
    if (seen.entry == kNone) return WEIR_NOT_FOUND;
    if (!node(seen.entry)
             ->compare_exchange_strong(seen.entry_link, (seen.entry_link + kOneChange) | kDeleted))
      continue;
    search(bucket, padded);  // which unlinks it
    return WEIR_DONE;
  }
}

void Map::write_value(Entry entry, const void* from) noexcept {
  const Padded padded = pad(from, shape_.value_size);
  for (uint32_t i = 0; i < value_words_; ++i)
    values_[size_t{entry} * value_words_ + i].store(padded[i], std::memory_order_relaxed);
}

void Map::read_value(Entry entry, void* into) const noexcept {
  Padded padded;
  for (uint32_t i = 0; i < value_words_; ++i)
    padded[i] = values_[size_t{entry} * value_words_ + i].load(std::memory_order_relaxed);
  std::memcpy(into, padded.data(), shape_.value_size);
}

Map::Entry Map::entry_limit() const noexcept {
  return shape_.kind == WEIR_ARRAY ? shape_.capacity : never_used_.load();
}

bool Map::read_key(Entry entry, void* into) noexcept {
  Padded padded = {entry};
  for (uint32_t i = 0; shape_.kind == WEIR_HASH && i < key_words_; ++i) padded[i] = node(entry)[1 + i].load();
  std::memcpy(into, padded.data(), shape_.key_size);
  return find(into) == entry;
}

// Free entries are chained by their links too. A reader that still holds one finds that the link it followed
// has changed.
Map::Entry Map::take_entry() noexcept {
  for (uint64_t top = free_list_.load(); entry_of(top) != kNone;) {
    const Entry entry = entry_of(top);
    if (free_list_.compare_exchange_weak(top, relinked(top, entry_of(node(entry)->load())))) return entry;
  }
  for (Entry fresh = never_used_.load(); fresh < shape_.capacity;) {
    if (never_used_.compare_exchange_weak(fresh, fresh + 1)) return fresh;
  }
  return kNone;
}

void Map::give_back(Entry entry) noexcept {
  Word& link = *node(entry);
  uint64_t top = free_list_.load();
  do {
    link.store(relinked(link.load(), entry_of(top)), std::memory_order_release);
  } while (!free_list_.compare_exchange_weak(top, relinked(top, entry)));
}

}  // namespace weir::bpf
