#pragma once

#include <condition_variable>
#include <functional>
#include <future>
#include <mutex>
#include <thread>

#include "weir/modules/drops/store.h"
#include "weir/modules/drops/thinner.h"

namespace weir::drops {

struct Search {
  Query query;
  std::promise<Findings> promise;
  std::future<Findings> result = promise.get_future();  // or an Error
};

// The history's own thread, which alone waits for its disk. For the writer's thread.
class Archiver {
 public:
  struct Status {
    uint64_t records = 0;       // written since the start
    uint64_t lost_packets = 0;  // in records that were not
    uint64_t file_bytes = 0;
    std::string fault;  // why the last write failed
  };

  // The folder and its file are made for the first record. It writes what waits before it goes.
  // `measure` tells the size of a folder's disk, and how much of it is free.
  using Measure = std::function<std::filesystem::space_info(const std::filesystem::path&)>;
  explicit Archiver(
      const std::filesystem::path& folder,
      Measure measure = [](const std::filesystem::path& at) { return std::filesystem::space(at); });

  const std::filesystem::path& file() const { return file_; }

  // Never waits. If the disk is too far behind, they are lost. Without records it applies only the limits.
  void add(std::vector<Record> records, const Settings& limits);

  // It sees all that was added before, and is given up if its owner drops it.
  void search(const std::shared_ptr<Search>& search);

  Status status() const;

 private:
  void work(const std::stop_token& stop);
  void write(std::vector<Record> records, const Settings& limits);
  void answer(Search& search);
  void require_own_folder() const;
  void require_room() const;
  // Closes it after a failure, and throws Error with the file's name.
  void use_store(const std::function<void(Store&)>& use);

  const std::filesystem::path file_;
  const Measure measure_;

  mutable std::mutex mutex_;
  std::condition_variable_any wakeup_;
  std::vector<Record> waiting_;
  std::optional<Settings> limits_;  // set while a write is due
  std::vector<std::weak_ptr<Search>> searches_;
  Status status_;

  // That thread's own.
  Thinner thinner_;
  std::optional<Store> store_;

  std::jthread thread_;
};

}  // namespace weir::drops
