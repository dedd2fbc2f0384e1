#include "weir/modules/drops/sqlite.h"

#include <sqlite3.h>

namespace weir::drops {
namespace {

void require_success(int status, sqlite3* connection) {
  if (status == SQLITE_OK) return;
  if (status == SQLITE_CORRUPT || status == SQLITE_NOTADB) throw DamagedDatabase(sqlite3_errmsg(connection));
  throw Error(sqlite3_errmsg(connection));
}

}  // namespace

Statement::Statement(sqlite3_stmt* statement) : statement_(statement, sqlite3_finalize) {}

Statement& Statement::bind(int parameter, std::optional<int64_t> number) {
  sqlite3_stmt* const statement = statement_.get();
  require_success(
      number ? sqlite3_bind_int64(statement, parameter, *number) : sqlite3_bind_null(statement, parameter),
      sqlite3_db_handle(statement));
  return *this;
}

Statement& Statement::bind_text(int parameter, std::string_view text) {
  require_success(sqlite3_bind_text(statement_.get(), parameter, text.empty() ? nullptr : text.data(),
                                    static_cast<int>(text.size()), nullptr),
                  sqlite3_db_handle(statement_.get()));
  return *this;
}

Statement& Statement::bind_bytes(int parameter, ByteView bytes) {
  require_success(sqlite3_bind_blob(statement_.get(), parameter, bytes.empty() ? nullptr : bytes.data(),
                                    static_cast<int>(bytes.size()), nullptr),
                  sqlite3_db_handle(statement_.get()));
  return *this;
}

bool Statement::next() {
  if (sqlite3_step(statement_.get()) == SQLITE_ROW) return true;
  require_success(sqlite3_reset(statement_.get()), sqlite3_db_handle(statement_.get()));
  return false;
}

bool Statement::is_null(int column) const {
  return sqlite3_column_type(statement_.get(), column) == SQLITE_NULL;
}

int64_t Statement::number(int column) const { return sqlite3_column_int64(statement_.get(), column); }

std::string Statement::text(int column) const {
  const auto* const bytes = static_cast<const char*>(sqlite3_column_blob(statement_.get(), column));
  return bytes != nullptr ? std::string(bytes, sqlite3_column_bytes(statement_.get(), column))
                          : std::string();
}

Database::Database(const std::filesystem::path& file) : connection_(nullptr, sqlite3_close_v2) {
  constexpr int kPatienceMs = 2000;  // with another program that has it open
  sqlite3* opened = nullptr;
  const int status = sqlite3_open_v2(
      file.c_str(), &opened, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
  connection_.reset(opened);
  require_success(status, opened);
  sqlite3_busy_timeout(opened, kPatienceMs);
}

void Database::run(const std::string& statements) {
  require_success(sqlite3_exec(connection_.get(), statements.c_str(), nullptr, nullptr, nullptr),
                  connection_.get());
}

Statement Database::prepare(const std::string& statement) {
  sqlite3_stmt* prepared = nullptr;
  require_success(sqlite3_prepare_v2(connection_.get(), statement.c_str(), -1, &prepared, nullptr),
                  connection_.get());
  return Statement(prepared);
}

int64_t Database::number(const std::string& query) {
  Statement statement = prepare(query);
  return statement.next() ? statement.number(0) : 0;
}

}  // namespace weir::drops
