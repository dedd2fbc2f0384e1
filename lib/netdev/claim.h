#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "weir/base/unique_fd.h"

namespace weir {

// A setting of an interface that weir changed from its default: an offload that it turned off, a file in
// /sys that held 0, or the receive ring, whose former size stands for its name.
struct ChangedSetting {
  enum class Kind : uint8_t { Offload, Sysfs, Ring };
  Kind kind = Kind::Offload;
  std::string name;
  bool operator==(const ChangedSetting&) const = default;
};

// The sole right to change one interface, and the record of what this weir and dead ones have changed on it.
// Both are one locked file. The kernel drops the lock with the process, and the file goes once it records
// nothing. A process may have one claim for an interface, on one thread at a time.
class Claim {
 public:
  // Waits a few seconds for a weir that is going away. Throws Error if one stays, or if a later release wrote
  // the record.
  explicit Claim(unsigned interface_index);
  ~Claim();
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;

  // The process that has the claim, or 0 if it is in another PID namespace. Changes nothing. Not for a
  // process that has the claim itself.
  static std::optional<int> holder(unsigned interface_index);

  // Why there is no file, as on a read-only /run. The record is then only in memory.
  const std::string& failure() const { return failure_; }

  const std::vector<ChangedSetting>& changes() const { return changes_; }
  void record(const ChangedSetting& change);  // before it is made
  void forget(const ChangedSetting& change);

 private:
  bool lock();
  void read();
  void write();

  const std::filesystem::path path_;
  UniqueFd file_;
  std::string failure_;
  std::vector<ChangedSetting> changes_;
};

}  // namespace weir
