// A block list, read: its addresses, and the line that each came from.
#pragma once

#include <optional>

#include "weir/cls/sets/address_set.h"

namespace weir {

inline constexpr size_t kMaxListBytes = size_t{512} << 20;  // once unpacked
inline constexpr size_t kMaxListEntries = 32'000'000;
inline constexpr size_t kMaxListLineBytes = size_t{4} << 20;

template <class Address>
struct ListEntry {
  Address first;
  Address last;
  uint32_t line;
  bool operator==(const ListEntry&) const = default;
};

struct ListLine {
  sets::AnyRange range;
  uint32_t line = 0;
  bool operator==(const ListLine&) const = default;
};

// Never changes once built, so any thread may read it.
struct AddressList {
  std::string source;  // the file's name; messages show it by place()
  std::string_view format = "none";
  // In rising order, without repeats.
  std::vector<ListEntry<uint32_t>> ipv4;
  std::vector<ListEntry<FieldValue>> ipv6;
  std::vector<ListLine> exceptions;  // ipset's `nomatch`
  std::shared_ptr<const sets::AddressSet> set = std::make_shared<sets::AddressSet>();

  size_t duplicates = 0;
  size_t rejected = 0;
  std::vector<std::string> notes;  // the first few rejected lines, and other remarks, each with its place
  std::string suspicion;           // why it looks like a failed download or a mistake; empty if it does not

  size_t accepted() const { return ipv4.size() + ipv6.size() + exceptions.size(); }
  bool has_same_lines(const AddressList& other) const {
    return source == other.source && ipv4 == other.ipv4 && ipv6 == other.ipv6 &&
           exceptions == other.exceptions;
  }
  // The first `most` entries, not exceptions, that share an address with `range`.
  std::vector<ListLine> find(const sets::AnyRange& range, size_t most) const;
  std::string place(uint32_t line) const;  // FILE:LINE, or FILE for line 0
};

// Collects a list's lines. Belongs to one thread.
class ListBuilder {
 public:
  explicit ListBuilder(std::string source) { list_.source = std::move(source); }

  // With room for the entry that is one too many.
  void expect(size_t entries) { list_.ipv4.reserve(std::min(entries, kMaxListEntries + 1)); }
  void add(sets::Range4 range, uint32_t line) {
    list_.ipv4.push_back({range.first, range.last, line});
    if (entries() > kMaxListEntries) refuse_size(line);
  }
  void add(const sets::AnyRange& range, uint32_t line);
  // Keeps the addresses out, unless a longer prefix puts them in again.
  void except(const sets::AnyRange& range, uint32_t line) { list_.exceptions.push_back({range, line}); }

  // `text` is shown only if it looks like an address, since the daemon may read files that its client cannot.
  void reject(uint32_t line, std::string_view text, std::string_view cause = {});
  // Counts a line as rejected, but not as a sign of the wrong kind of file: a title, say.
  void pass_over(uint32_t line, std::string_view cause);
  void skip() { ++skipped_; }  // a row that the options leave out
  void note(std::string_view remark) { list_.notes.push_back(list_.place(0) + ": " + std::string(remark)); }

  // The guards. `force` overrides a suspicion, of which the first counts, but not a refusal.
  void promise(uint64_t rows) { promised_ = std::max(promised_, rows); }  // the list's own count
  void suspect(uint32_t line, std::string_view cause);
  [[noreturn]] void refuse(uint32_t line, std::string_view cause) const;
  [[noreturn]] void refuse_as_unreadable() const;

  size_t entries() const { return list_.ipv4.size() + list_.ipv6.size(); }
  size_t rejected() const { return list_.rejected; }
  size_t rows() const { return entries() + list_.exceptions.size() + faults() + skipped_; }
  size_t faults() const { return list_.rejected - passed_over_; }
  std::optional<sets::AnyRange> last_entry_of(uint32_t line) const;  // which is the latest line
  uint32_t last_rejected_line() const { return last_rejected_line_; }

  AddressList finish(std::string_view format) &&;

 private:
  [[noreturn]] void refuse_size(uint32_t line) const;
  sets::Addresses merged() const;
  void judge(sets::AddressView addresses);

  AddressList list_;
  uint32_t last_rejected_line_ = 0;
  size_t passed_over_ = 0;
  size_t skipped_ = 0;
  uint64_t promised_ = 0;
};

}  // namespace weir
