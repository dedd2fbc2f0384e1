#pragma once

#include "weir/modules/drops/archiver.h"
#include "weir/modules/sampling/sample_stream.h"

namespace weir::drops {

// The history of drops: `policy.part<History>()`. It gathers the sample stream's drops, and hands them to its
// own thread once a second. It does nothing until it has a folder, so not in a replay. Writer thread only.
class History final : public PolicyPart, private StreamConsumer {
 public:
  explicit History(Policy& policy) : policy_(policy) {}
  ~History() override;

  // Call it once, and before the first commit of a rule file.
  void keep_in(const std::filesystem::path& folder);

  // It sees every drop so far. Throws Error if there is no folder.
  std::shared_ptr<Search> search(Query query);

  bool is_on() const { return subscription_ != nullptr; }
  const Archiver* archiver() const { return archiver_.get(); }  // null without a folder

  void prepare(const Layout& next) override;
  void commit() noexcept override;
  void clean_up() noexcept override { next_.reset(); }
  std::chrono::milliseconds maintain() noexcept override;
  void add_counters(Report& stats, bool brief) override;

 private:
  struct Next {
    Settings settings;
    SampleStream::Subscription subscription;
  };

  void take(const StreamSample& sample) override;
  void hand_over();

  Policy& policy_;
  Settings settings_;
  std::optional<Next> next_;  // of the commit in hand
  std::unique_ptr<Archiver> archiver_;
  SampleStream::Subscription subscription_;
  std::vector<Record> gathered_;
  std::chrono::nanoseconds clock_offset_{0};  // from the stream's clock to Unix time, for those
  Deadline handed_over_;
};

}  // namespace weir::drops
