// SQLite with RAII and exceptions. A connection and its statements belong to one thread.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "weir/base/bytes.h"
#include "weir/base/error.h"

struct sqlite3;
struct sqlite3_stmt;

namespace weir::drops {

// The file is no database, or is damaged. Any other failure is a plain Error.
class DamagedDatabase : public Error {
 public:
  using Error::Error;
};

class Statement {
 public:
  // Parameters count from 1, and columns from 0. What is empty is NULL, both ways. Text and bytes must last
  // until the statement has run.
  Statement& bind(int parameter, std::optional<int64_t> number);
  Statement& bind_text(int parameter, std::string_view text);
  Statement& bind_bytes(int parameter, ByteView bytes);

  // False behind the last row, and it can then run again.
  bool next();

  bool is_null(int column) const;
  int64_t number(int column) const;
  std::string text(int column) const;  // or bytes

 private:
  friend class Database;
  explicit Statement(sqlite3_stmt* statement);

  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;
};

// Closing it rolls back an open transaction.
class Database {
 public:
  explicit Database(const std::filesystem::path& file);  // makes it if need be

  void run(const std::string& statements);
  Statement prepare(const std::string& statement);
  int64_t number(const std::string& query);

 private:
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

}  // namespace weir::drops
