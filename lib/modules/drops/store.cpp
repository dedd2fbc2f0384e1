#include "weir/modules/drops/store.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace weir::drops {
namespace {

constexpr int kApplicationId = 0x77656972;  // "weir"

// Sampled records have their own table, so that a flood can push out only half of the others. Each table is
// in the order of time. Times are Unix milliseconds.
constexpr const char* kTables[] = {"exact", "sampled"};
constexpr const char* kColumns =
    "stage TEXT, rule TEXT, cause TEXT, first INTEGER NOT NULL, last INTEGER NOT NULL, packets INTEGER NOT "
    "NULL, "
    "bytes INTEGER NOT NULL, src_ip BLOB, dst_ip BLOB, ip_proto INTEGER, dst_port INTEGER, src_port INTEGER, "
    "in_port TEXT, xdp INTEGER NOT NULL";

constexpr const char* kMeetsQuery = R"(last >= ?1
  AND (?2 IS NULL OR (length(src_ip) = length(?2) AND src_ip BETWEEN ?2 AND ?3))
  AND (?4 IS NULL OR (length(dst_ip) = length(?4) AND dst_ip BETWEEN ?4 AND ?5))
  AND (?6 IS NULL OR stage = ?6)
  AND (?7 IS NULL OR rule = ?7 OR (rule IS NULL AND (cause = ?7 OR (?7 = 'malformed' AND cause LIKE 'malformed:%')))))";

int64_t to_column(Time time) { return time.time_since_epoch().count(); }

Statement select_matches(Database& database, const char* table, const Query& query) {
  Statement select =
      database.prepare(fmt::format("SELECT * FROM {} WHERE {} ORDER BY rowid DESC", table, kMeetsQuery));
  select.bind(1, to_column(query.since)).bind_text(6, query.stage).bind_text(7, query.rule);
  if (query.source) select.bind_bytes(2, query.source->first).bind_bytes(3, query.source->last);
  if (query.destination)
    select.bind_bytes(4, query.destination->first).bind_bytes(5, query.destination->last);
  return select;
}

// All that a sum needs.
Record start_of_record(const Statement& row, bool sampled) {
  return {.key = {.by = {row.text(0), row.text(1), row.text(2)}},
          .first = Time(std::chrono::milliseconds(row.number(3))),
          .last = Time(std::chrono::milliseconds(row.number(4))),
          .traffic = {static_cast<uint64_t>(row.number(5)), static_cast<uint64_t>(row.number(6))},
          .sampled = sampled};
}

void read_rest_of_key(const Statement& row, DropKey& key) {
  key.source = row.text(7);
  key.destination = row.text(8);
  if (!row.is_null(9)) key.protocol = row.number(9);
  if (!row.is_null(10)) key.destination_port = row.number(10);
  if (!row.is_null(11)) key.source_port = row.number(11);
  key.in_port = row.text(12);
  key.in_kernel = row.number(13) != 0;
}

}  // namespace

Store::Store(const std::filesystem::path& file) : database_(file) {
  const int64_t format = database_.number("PRAGMA user_version");
  const bool is_new = database_.number("SELECT count(*) FROM sqlite_schema") == 0;
  if (!is_new && database_.number("PRAGMA application_id") != kApplicationId)
    throw Error("it is another program's database");
  if (!is_new && format != kFormat) {
    throw Error(fmt::format(
        "it has format {}, and this weir knows format {}; move it away to start a new one", format, kFormat));
  }
  // With the default journal, reading needs no room on the disk, as it would with a write-ahead log.
  database_.run("PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY");
  if (!is_new) return;
  database_.run(fmt::format(R"(PRAGMA auto_vacuum = FULL;
BEGIN;
PRAGMA application_id = {0};
PRAGMA user_version = {1};
CREATE TABLE exact({2});
CREATE TABLE sampled({2});
CREATE VIEW drops AS SELECT *, 0 AS sampled FROM exact UNION ALL SELECT *, 1 FROM sampled;
COMMIT)",
                            kApplicationId, kFormat, kColumns));
}

void Store::add(std::span<const Record> records, const Settings& limits, Time now) {
  database_.run("BEGIN");
  for (const bool sampled : {false, true}) insert(records, sampled);
  if (limits.on) trim(limits, now);  // `drops: false` has no limits of its own
  database_.run("COMMIT");
}

void Store::insert(std::span<const Record> records, bool sampled) {
  Statement insert = database_.prepare(
      fmt::format("INSERT INTO {} VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?)", kTables[sampled ? 1 : 0]));
  for (const Record& record : records) {
    if (record.sampled != sampled) continue;
    const DropKey& key = record.key;
    insert.bind_text(1, key.by.stage).bind_text(2, key.by.rule).bind_text(3, key.by.cause);
    insert.bind(4, to_column(record.first)).bind(5, to_column(record.last));
    insert.bind(6, record.traffic.packets).bind(7, record.traffic.bytes);
    insert.bind_bytes(8, key.source).bind_bytes(9, key.destination);
    insert.bind(10, key.protocol).bind(11, key.destination_port).bind(12, key.source_port);
    insert.bind_text(13, key.in_port).bind(14, key.in_kernel ? 1 : 0).next();
  }
}

void Store::trim(const Settings& limits, Time now) {
  for (const char* table : kTables) {
    database_.run(
        fmt::format("DELETE FROM {0} WHERE rowid < coalesce((SELECT rowid FROM {0} WHERE last >= {1} ORDER "
                    "BY rowid LIMIT 1), {2})",
                    table, to_column(now - limits.max_age), INT64_MAX));
  }
  // The rest is for the journal.
  const auto most_pages =
      static_cast<int64_t>(limits.max_bytes / 10 * 9) / database_.number("PRAGMA page_size");
  while (database_.number("PRAGMA page_count") - database_.number("PRAGMA freelist_count") > most_pages) {
    int64_t rows[2];
    for (const int each : {0, 1})
      rows[each] = database_.number(fmt::format(
          "SELECT (SELECT max(rowid) FROM {0}) - (SELECT min(rowid) FROM {0}) + 1", kTables[each]));
    const int longer = rows[0] > rows[1] ? 0 : 1;
    if (rows[longer] == 0) return;
    database_.run(fmt::format("DELETE FROM {0} WHERE rowid <= (SELECT min(rowid) FROM {0}) + {1}",
                              kTables[longer], rows[longer] / 64));
  }
}

Findings Store::find(const Query& query) {
  Findings found;
  std::map<Dropper, Findings::Sum> sums;
  for (const bool sampled : {false, true}) {
    size_t listed = 0;
    for (Statement row = select_matches(database_, kTables[sampled ? 1 : 0], query); row.next();) {
      Record record = start_of_record(row, sampled);
      ++found.matched;
      found.traffic += record.traffic;
      Findings::Sum& sum = sums[record.key.by];
      sum.first = sum.traffic.packets == 0 ? record.first : std::min(sum.first, record.first);
      sum.last = std::max(sum.last, record.last);
      sum.traffic += record.traffic;
      sum.sampled = sum.sampled || sampled;
      if (listed++ >= query.rows) continue;
      read_rest_of_key(row, record.key);
      found.latest.push_back(std::move(record));
    }
  }
  std::reverse(found.latest.begin(), found.latest.end());
  std::stable_sort(found.latest.begin(), found.latest.end(),
                   [](const Record& left, const Record& right) { return left.last < right.last; });
  found.latest.erase(found.latest.begin(),
                     found.latest.end() - static_cast<ptrdiff_t>(std::min(query.rows, found.latest.size())));

  for (auto& [by, sum] : sums) found.sums.emplace_back(std::move(sum)).by = by;
  std::stable_sort(found.sums.begin(), found.sums.end(),
                   [](const Findings::Sum& left, const Findings::Sum& right) {
                     return left.traffic.packets > right.traffic.packets;
                   });
  found.sums.resize(std::min(query.rows, found.sums.size()));
  return found;
}

}  // namespace weir::drops
