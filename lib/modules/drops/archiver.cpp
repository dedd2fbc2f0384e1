#include "weir/modules/drops/archiver.h"

#include <fmt/core.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "weir/base/keyed_hash.h"
#include "weir/base/text.h"

namespace weir::drops {
namespace {

constexpr size_t kMostWaitingRecords = 65536;

uint64_t packets_in(const std::vector<Record>& records) {
  uint64_t packets = 0;
  for (const Record& record : records) packets += record.traffic.packets;
  return packets;
}

bool is_absent(const std::filesystem::path& file) {
  return access(file.c_str(), F_OK) != 0 && errno == ENOENT;
}

}  // namespace

Archiver::Archiver(const std::filesystem::path& folder, Measure measure)
    : file_(std::filesystem::absolute(folder) / "drops.db"),
      measure_(std::move(measure)),
      thinner_(make_secret<uint64_t>()),
      thread_([this](const std::stop_token& stop) { work(stop); }) {}

void Archiver::add(std::vector<Record> records, const Settings& limits) {
  const std::lock_guard lock(mutex_);
  if (waiting_.empty()) {
    waiting_ = std::move(records);
  } else if (waiting_.size() + records.size() <= kMostWaitingRecords) {
    waiting_.insert(waiting_.end(), std::move_iterator(records.begin()), std::move_iterator(records.end()));
  } else {
    status_.lost_packets += packets_in(records);
    status_.fault = printable(file_.native()) + ": its disk does not keep up";
  }
  limits_ = limits;
  wakeup_.notify_one();
}

void Archiver::search(const std::shared_ptr<Search>& search) {
  const std::lock_guard lock(mutex_);
  std::erase_if(searches_, [](const std::weak_ptr<Search>& each) { return each.expired(); });
  searches_.push_back(search);
  wakeup_.notify_one();
}

Archiver::Status Archiver::status() const {
  const std::lock_guard lock(mutex_);
  return status_;
}

// One search a turn, so that writes get theirs in between.
void Archiver::work(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "weir-drops");
  std::unique_lock lock(mutex_);
  while (wakeup_.wait(lock, stop, [this] { return limits_ || !searches_.empty(); })) {
    std::vector<Record> records = std::exchange(waiting_, {});
    const std::optional<Settings> limits = std::exchange(limits_, std::nullopt);
    std::shared_ptr<Search> search;
    if (!searches_.empty()) {
      search = searches_.front().lock();
      searches_.erase(searches_.begin());
    }
    lock.unlock();
    try {
      if (limits) write(std::move(records), *limits);
    } catch (const std::bad_alloc&) {
      store_.reset();  // even the message found no memory
    }
    if (search) answer(*search);
    lock.lock();
  }
}

// The control socket, which it may lie beside, can be in a folder where anybody can put a link.
void Archiver::require_own_folder() const {
  const std::filesystem::path folder = file_.parent_path();
  struct stat found {};
  if ((mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) || lstat(folder.c_str(), &found) != 0)
    throw_errno("cannot make its folder");
  if (!S_ISDIR(found.st_mode) || found.st_uid != geteuid() || (found.st_mode & (S_IWGRP | S_IWOTH)) != 0)
    throw Error("its folder is a link, or others may write there");
}

// The journal of rule changes may be on the same disk, and matters more.
void Archiver::require_room() const {
  constexpr uintmax_t kMostSpared = 64 << 20;
  const std::filesystem::space_info disk = measure_(file_.parent_path());
  if (disk.available < std::min(disk.capacity / 10, kMostSpared)) throw Error("its disk is nearly full");
}

void Archiver::use_store(const std::function<void(Store&)>& use) {
  try {
    if (is_absent(file_)) store_.reset();  // somebody has deleted it
    if (!store_) {
      require_own_folder();
      store_.emplace(file_);
    }
    use(*store_);
  } catch (const DamagedDatabase& error) {
    store_.reset();
    const std::string aside = file_.native() + ".damaged";
    const bool moved = rename(file_.c_str(), aside.c_str()) == 0;
    throw Error(fmt::format("{}: {}{}", printable(file_.native()), error.what(),
                            moved ? "; it is now drops.db.damaged, and a new one is begun" : ""));
  } catch (const std::exception& error) {
    store_.reset();
    throw Error(fmt::format("{}: {}", printable(file_.native()), error.what()));
  }
}

void Archiver::write(std::vector<Record> records, const Settings& limits) {
  if (records.empty() && is_absent(file_)) return;
  const uint64_t packets = packets_in(records);
  const bool has_failed = [&] {
    const std::lock_guard lock(mutex_);
    return !status_.fault.empty();
  }();
  std::string fault;
  try {
    records = thinner_.thin(std::move(records), std::chrono::steady_clock::now().time_since_epoch());
    use_store([&](Store& store) {
      if (has_failed) store.add({}, limits, time_now());  // trimming may make room
      if (!records.empty()) require_room();
      store.add(records, limits, time_now());
    });
  } catch (const std::exception& error) {
    fault = error.what();
  }
  std::error_code absent;
  const uintmax_t size = std::filesystem::file_size(file_, absent);

  const std::lock_guard lock(mutex_);
  status_.file_bytes = absent ? 0 : size;
  if (fault.empty()) {
    status_.records += records.size();
  } else {
    status_.lost_packets += packets;
  }
  // Only a write with records shows that there is room again.
  if (packets != 0 || !fault.empty()) status_.fault = std::move(fault);
}

void Archiver::answer(Search& search) {
  try {
    Findings found;
    if (!is_absent(file_)) use_store([&](Store& store) { found = store.find(search.query); });
    found.lost_packets = status().lost_packets;
    search.promise.set_value(std::move(found));
  } catch (const std::exception&) {
    search.promise.set_exception(std::current_exception());
  }
}

}  // namespace weir::drops
