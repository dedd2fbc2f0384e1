#include "weir/modules/sets/lists/address_list.h"

#include <fmt/core.h>

#include <array>
#include <numeric>
#include <tuple>

#include "weir/base/error.h"
#include "weir/base/text.h"
#include "weir/base/zeroed_block.h"
#include "weir/cls/sets/layers.h"
#include "weir/modules/sets/lists/list_entry.h"

namespace weir {
namespace {

constexpr size_t kMostRejectsShown = 5;

using Entry4 = ListEntry<uint32_t>;

constexpr auto kEntryOrder = [](const auto& a, const auto& b) {
  return std::tie(a.first, a.last, a.line) < std::tie(b.first, b.last, b.line);
};

// A stable counting sort on one byte of `first`. Returns where each value's entries end.
std::array<uint32_t, 256> sort_by_byte(std::span<const Entry4> from, Entry4* to, unsigned shift) {
  std::array<uint32_t, 256> next{};
  for (const Entry4& entry : from) ++next[entry.first >> shift & 0xff];
  std::exclusive_scan(next.begin(), next.end(), next.begin(), 0U);
  for (const Entry4& entry : from) to[next[entry.first >> shift & 0xff]++] = entry;
  return next;
}

// The top byte goes first, so that the other passes stay in the cache and the time grows with the size alone.
void sort_entries(std::vector<Entry4>& entries) {
  const ZeroedBlock memory(entries.size() * sizeof(Entry4));
  auto* const spare = reinterpret_cast<Entry4*>(memory.data());
  uint32_t start = 0;
  for (const uint32_t end : sort_by_byte(entries, spare, 24)) {
    Entry4* const home = entries.data() + start;
    Entry4* const away = spare + start;
    const size_t size = end - std::exchange(start, end);
    if (size == 0) continue;
    sort_by_byte({away, size}, home, 0);
    sort_by_byte({home, size}, away, 8);
    sort_by_byte({away, size}, home, 16);
  }
  for (auto run = entries.begin(); run != entries.end();) {
    const auto end =
        std::find_if(run, entries.end(), [&](const Entry4& entry) { return entry.first != run->first; });
    if (end - run > 1) std::sort(run, end, kEntryOrder);
    run = end;
  }
}

template <class Entry>
size_t remove_repeats(std::vector<Entry>& sorted) {
  const size_t before = sorted.size();
  const auto same = [](const Entry& a, const Entry& b) { return a.first == b.first && a.last == b.last; };
  sorted.erase(std::unique(sorted.begin(), sorted.end(), same), sorted.end());
  if (sorted.size() < sorted.capacity() / 2) sorted.shrink_to_fit();
  return before - sorted.size();
}

template <class Address>
std::vector<sets::Range<Address>> join_entries(const std::vector<ListEntry<Address>>& sorted) {
  std::vector<sets::Range<Address>> ranges;
  ranges.reserve(sorted.size());
  for (const ListEntry<Address>& entry : sorted) sets::append_range(ranges, {entry.first, entry.last});
  return ranges;
}

}  // namespace

std::vector<ListLine> AddressList::find(const sets::AnyRange& range, size_t most) const {
  std::vector<ListLine> found;
  const auto search = [&](const auto& entries) {
    for (const auto& entry : entries) {
      if (entry.first > range.last || found.size() == most) return;
      if (entry.last >= range.first) found.push_back({{entry.first, entry.last, range.ipv6}, entry.line});
    }
  };
  range.ipv6 ? search(ipv6) : search(ipv4);
  return found;
}

std::string AddressList::place(uint32_t line) const {
  return line == 0 ? printable(source) : fmt::format("{}:{}", printable(source), line);
}

void ListBuilder::add(const sets::AnyRange& range, uint32_t line) {
  if (!range.ipv6)
    return add(sets::Range4{static_cast<uint32_t>(range.first), static_cast<uint32_t>(range.last)}, line);
  list_.ipv6.push_back({range.first, range.last, line});
  if (entries() > kMaxListEntries) refuse_size(line);
}

void ListBuilder::reject(uint32_t line, std::string_view text, std::string_view cause) {
  last_rejected_line_ = line;
  if (is_garbled_address(text)) {
    cause = kGarbledAddress;
    suspect(line, cause);
  }
  if (++list_.rejected > kMostRejectsShown) return;
  const std::string why = !cause.empty()            ? std::string(cause)
                          : resembles_address(text) ? explain_bad_entry(text)
                                                    : "found no address, prefix or range";
  list_.notes.push_back(fmt::format("{}: rejected: {}", list_.place(line), why));
}

void ListBuilder::pass_over(uint32_t line, std::string_view cause) {
  ++passed_over_;
  reject(line, {}, cause);
}

std::optional<sets::AnyRange> ListBuilder::last_entry_of(uint32_t line) const {
  if (!list_.ipv4.empty() && list_.ipv4.back().line == line)
    return sets::AnyRange{list_.ipv4.back().first, list_.ipv4.back().last, false};
  if (!list_.ipv6.empty() && list_.ipv6.back().line == line)
    return sets::AnyRange{list_.ipv6.back().first, list_.ipv6.back().last, true};
  return std::nullopt;
}

void ListBuilder::suspect(uint32_t line, std::string_view cause) {
  if (list_.suspicion.empty()) list_.suspicion = fmt::format("{}: {}", list_.place(line), cause);
}

void ListBuilder::refuse(uint32_t line, std::string_view cause) const {
  throw InputError(fmt::format("{}: {}", list_.place(line), cause));
}

void ListBuilder::refuse_as_unreadable() const {
  const std::string why = !list_.suspicion.empty() ? list_.suspicion
                          : list_.notes.empty()    ? list_.place(0) + ": nothing in it is an address"
                                                   : list_.notes.front();
  throw InputError(why +
                   "; no entry can be read. If this is a list and no error page, say where its addresses "
                   "are with `column` or `pattern` (--column, --pattern)");
}

void ListBuilder::refuse_size(uint32_t line) const {
  refuse(line, fmt::format("a list may have at most {} entries", kMaxListEntries));
}

sets::Addresses ListBuilder::merged() const {
  if (list_.exceptions.empty()) return {join_entries(list_.ipv4), join_entries(list_.ipv6)};
  std::vector<sets::Layer> layers;
  const auto lay = [&](const sets::AnyRange& range, bool in) {
    sets::for_each_prefix(range, [&](FieldValue first, unsigned length) {
      layers.push_back({{first, first | low_bits(range.bits() - length), range.ipv6}, in});
    });
    if (layers.size() > kMaxListEntries) refuse_size(0);
  };
  for (const auto& entry : list_.ipv4) lay({entry.first, entry.last, false}, true);
  for (const auto& entry : list_.ipv6) lay({entry.first, entry.last, true}, true);
  for (const ListLine& exception : list_.exceptions) lay(exception.range, false);
  return sets::flatten(std::move(layers)).in;
}

void ListBuilder::judge(sets::AddressView addresses) {
  const size_t rows_read = rows() + list_.duplicates;
  if (2 * faults() > rows_read) {
    suspect(0,
            fmt::format("{} of its {} lines cannot be read, so it looks like an error page or another kind "
                        "of file ({})",
                        faults(), rows_read, list_.notes.front()));
  }
  if (rows_read < promised_) {
    suspect(
        0, fmt::format("it says that it has {} entries, but has {}, so it is cut off", promised_, rows_read));
  }
  if (entries() == 0) suspect(0, skipped_ == 0 ? "the list is empty" : "`where` leaves the list empty");
  const auto judge_family = [&](const auto& sorted, const auto& ranges, bool ipv6) {
    const std::string cause = fmt::format("the list holds every IPv{} address, as a /0 does", ipv6 ? 6 : 4);
    for (auto entry = sorted.begin(); entry != sorted.end() && entry->first == 0; ++entry) {
      if (sets::AnyRange{0, entry->last, ipv6}.is_everything()) suspect(entry->line, cause);
    }
    if (!ranges.empty() && sets::AnyRange{ranges[0].first, ranges[0].last, ipv6}.is_everything())
      suspect(0, cause);
  };
  judge_family(list_.ipv4, addresses.ipv4, false);
  judge_family(list_.ipv6, addresses.ipv6, true);
}

AddressList ListBuilder::finish(std::string_view format) && {
  sort_entries(list_.ipv4);
  std::sort(list_.ipv6.begin(), list_.ipv6.end(), kEntryOrder);
  list_.duplicates = remove_repeats(list_.ipv4) + remove_repeats(list_.ipv6);
  const sets::Addresses addresses = merged();
  judge(addresses);
  if (list_.rejected > kMostRejectsShown)
    note(fmt::format("and {} more lines were rejected", list_.rejected - kMostRejectsShown));
  list_.set = std::make_shared<sets::AddressSet>(addresses);
  list_.format = format;
  return std::move(list_);
}

}  // namespace weir
