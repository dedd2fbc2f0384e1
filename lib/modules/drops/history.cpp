#include "weir/modules/drops/history.h"

#include <utility>

#include "weir/base/duration.h"
#include "weir/modules/drops/address_bytes.h"
#include "weir/telemetry/report.h"

namespace weir::drops {
namespace {

constexpr size_t kMostGathered = 16384;

std::string cause_of(const StreamSample& sample) {
  if (sample.verdict == Verdict::Aborted) return "aborted";
  if (sample.cause != DropCause::None)
    return std::string(kDropCauseNames[static_cast<unsigned>(sample.cause)]);
  if (sample.malformed != Malformed::No)
    return std::string("malformed:").append(kMalformedNames[static_cast<unsigned>(sample.malformed)]);
  return sample.stage.empty() ? "default" : "";
}

}  // namespace

History::~History() {
  try {
    if (!gathered_.empty()) hand_over();
  } catch (const std::exception&) {
    return;  // out of memory, and nobody is left to read a count
  }
}

void History::keep_in(const std::filesystem::path& folder) { archiver_ = std::make_unique<Archiver>(folder); }

void History::prepare(const Layout& next) {
  next_ = {next.settings.get<Settings>()};
  if (!archiver_ || !next_->settings.on) return;
  next_->subscription = is_on() ? subscription_ : policy_.part<SampleStream>().subscribe(*this);
}

void History::commit() noexcept {
  if (!next_) return;
  if (std::exchange(settings_, next_->settings) != next_->settings) handed_over_ = {};
  subscription_ = next_->subscription;
}

void History::take(const StreamSample& sample) {
  using std::chrono::milliseconds;
  if (sample.verdict != Verdict::Drop && sample.verdict != Verdict::Aborted) return;
  if (gathered_.size() >= kMostGathered) hand_over();
  if (gathered_.empty()) {
    clock_offset_ = std::chrono::system_clock::now().time_since_epoch() -
                    std::chrono::steady_clock::now().time_since_epoch();
  }
  DropKey key{.by = {std::string(sample.stage), std::string(sample.rule), cause_of(sample)},
              .in_port = policy_.ports()[sample.in_port],
              .in_kernel = sample.in_kernel};
  if (sample.has(tag::kIp)) {
    key.source = to_bytes(sample.source(), sample.has(tag::kIpv6));
    key.destination = to_bytes(sample.destination(), sample.has(tag::kIpv6));
    key.protocol = sample.key[kWordTag] & tag::kProtocol;
  }
  if (sample.has(tag::kPorts)) {
    key.source_port = sample.key[kWordPorts] >> 16;
    key.destination_port = sample.key[kWordPorts] & 0xffff;
  }
  const Time time(std::chrono::floor<milliseconds>(sample.time + clock_offset_));
  gathered_.push_back({std::move(key), time, time, sample.traffic(), sample.weight > 1});
}

void History::hand_over() {
  handed_over_ = std::chrono::steady_clock::now();
  archiver_->add(std::exchange(gathered_, {}), settings_);
}

std::chrono::milliseconds History::maintain() noexcept {
  using namespace std::chrono_literals;
  if (!archiver_) return 1min;
  // Without drops it is only to delete what has grown too old.
  const Deadline due = handed_over_ + (gathered_.empty() ? 60s : 1s);
  if (handed_over_ != Deadline() && time_left(due) > 0ms) return time_left(due);
  try {
    hand_over();
  } catch (const std::exception&) {
    return 10ms;  // out of memory
  }
  return 1s;
}

std::shared_ptr<Search> History::search(Query query) {
  if (!archiver_) throw Error("this daemon keeps no history of drops");
  policy_.part<SampleStream>().catch_up();
  hand_over();
  auto search = std::make_shared<Search>();
  search->query = std::move(query);
  search->query.since = std::max(search->query.since, time_now() - settings_.max_age);
  archiver_->search(search);
  return search;
}

void History::add_counters(Report& stats, bool /*brief*/) {
  if (!is_on()) return;
  const Archiver::Status status = archiver_->status();
  Report& out = stats.object("drop_history");
  out.add("records", status.records,
          Metric::counter("drop_history_records_total", "Records written to the history of drops."));
  out.add("lost_packets", status.lost_packets,
          Metric::counter("drop_history_lost_packets_total",
                          "Dropped packets whose records could not be written."));
  out.add("bytes", status.file_bytes, Metric::gauge("drop_history_bytes", "The size of the history's file."));
  out.add("failing", !status.fault.empty(),
          Metric::gauge("drop_history_failing", "1 if the last write to the history failed."));
}

}  // namespace weir::drops
