#pragma once

#include <deque>
#include <memory_resource>
#include <optional>

#include "weir/config/rule_text.h"
#include "weir/control/request.h"
#include "weir/pipeline/policy.h"

namespace weir::control {

// From the fields of a Treatment record. Throws InputError.
Treatment make_sent_treatment(uint8_t verdict, std::string_view target, std::string_view actions);

// A batch as the policy takes it. Binary changes are views into the request, so it must outlive this.
class DecodedBatch {
 public:
  struct Refusal {
    size_t index = 0;  // among all the changes of the request
    Position position;
    std::string message;
  };

  // `changes` is scratch space, which saves allocating for every batch. Rules given as text may come to
  // `most_bytes`. Throws InputError if the request is damaged.
  DecodedBatch(const Request& request, const Policy& policy, std::vector<Change>& changes, size_t most_bytes);

  // Those that could be read; the others are among the refusals.
  std::span<const Change> changes() const { return changes_; }
  bool has_refusals() const { return !refusals_.empty(); }
  bool has_ttl() const { return has_ttl_; }
  bool has_text() const { return text_reader_.has_value(); }
  bool made_up_name() const { return made_up_name_; }

  // Its own refusals and the policy's errors, by rising index.
  std::vector<Refusal> merge_refusals(std::vector<ChangeError> errors);

 private:
  struct SentTreatment {
    const Treatment* treatment = nullptr;
    std::optional<InputError> error;
  };

  void read_frame(ByteView records);
  void read_rule(Change::Kind kind, ByteView body);
  void read_text_rule(Change::Kind kind, std::string_view text);
  void read_stage(std::string_view name);
  void read_treatment(ByteView body);
  void read_ttl(ByteView body);
  void refuse(const InputError& error);
  void refuse_binary_rule(const SentTreatment& sent);
  ByteView keep(ByteView bytes);

  const Policy& policy_;
  std::vector<Change>& changes_;
  const Deadline now_ = std::chrono::steady_clock::now();
  size_t room_;
  std::vector<Refusal> refusals_;
  bool has_ttl_ = false;
  bool made_up_name_ = false;

  std::deque<Treatment> treatments_;
  std::optional<RuleReader> text_reader_;
  std::pmr::monotonic_buffer_resource text_storage_;

  // The settings of the frame being read.
  std::string_view stage_;
  const StageType* stage_type_ = nullptr;
  bool takes_binary_ = true;
  std::string_view directory_;
  Deadline expires_;
  std::vector<SentTreatment> sent_treatments_;
};

}  // namespace weir::control
