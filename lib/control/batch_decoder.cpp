#include "weir/control/batch_decoder.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>

#include "weir/base/duration.h"
#include "weir/base/text.h"
#include "weir/client/batch.h"
#include "weir/config/yaml.h"
#include "weir/pipeline/module.h"

namespace weir::control {
namespace {

template <class Left, class Right>
constexpr bool same_number(Left left, Right right) {
  return static_cast<int>(left) == static_cast<int>(right);
}
static_assert(same_number(client::Verdict::Drop, Treatment::Kind::Drop) &&
              same_number(client::Verdict::Pass, Treatment::Kind::Pass) &&
              same_number(client::Verdict::Tx, Treatment::Kind::Tx) &&
              same_number(client::Verdict::Forward, Treatment::Kind::Forward) &&
              same_number(client::Verdict::Next, Treatment::Kind::Next) &&
              same_number(client::Verdict::Goto, Treatment::Kind::Goto) &&
              same_number(client::Verdict::ForwardToOne, Treatment::Kind::ForwardToOne));
static_assert(client::Rule{}.priority == kRuntimePriority);

[[noreturn]] void refuse_unknown_stage(const Policy& policy, std::string_view name) {
  std::vector<std::string_view> names;
  for (const StageSpec& stage : policy.layout().stages) names.push_back(stage.name);
  throw InputError(fmt::format("there is no stage {}{}", quote_for_message(name), suggest(name, names)));
}

// A million changes take 25,000 ordinary pages, and faulting those in takes longer than decoding.
void prefer_huge_pages(std::vector<Change>& changes) {
  constexpr uintptr_t kHugePage = uintptr_t{2} << 20;
  const auto start = reinterpret_cast<uintptr_t>(changes.data());
  const uintptr_t first = (start + kHugePage - 1) / kHugePage * kHugePage;
  const uintptr_t last = (start + changes.capacity() * sizeof(Change)) / kHugePage * kHugePage;
  if (last >= first + 16 * kHugePage) madvise(reinterpret_cast<void*>(first), last - first, MADV_HUGEPAGE);
}

}  // namespace

Treatment make_sent_treatment(uint8_t verdict, std::string_view target, std::string_view actions) {
  const bool rejects = verdict == static_cast<uint8_t>(client::Verdict::Reject);
  const bool routes = verdict == static_cast<uint8_t>(client::Verdict::Route);
  Treatment made{static_cast<Treatment::Kind>(verdict), std::string(target)};
  if (rejects || routes) made.verdict = rejects ? Treatment::Kind::Drop : Treatment::Kind::Tx;
  if (made.verdict > Treatment::Kind::ForwardToOne)
    throw InputError(fmt::format("the verdict {} is unknown", verdict));
  const bool aims = made.forwards() || made.verdict == Treatment::Kind::Goto;
  if (aims == target.empty()) {
    throw InputError(aims ? "forward and goto need a target" : "only forward and goto take a target");
  }
  if (!actions.empty()) made.actions = parse_actions(YamlDocument(actions).root());
  if (rejects || routes) made.actions.push_back({&verdict_action(rejects ? "reject" : "route"), {}});
  return made;
}

DecodedBatch::DecodedBatch(const Request& request, const Policy& policy, std::vector<Change>& changes,
                           size_t most_bytes)
    : policy_(policy), changes_(changes), room_(most_bytes) {
  changes_.clear();
  changes_.reserve(request.records);
  prefer_huge_pages(changes_);
  for (const Request::Frame& frame : request.frames) read_frame(frame.records());
}

inline void DecodedBatch::read_rule(Change::Kind kind, ByteView body) {
  wire::Reader fields(body);
  const auto priority = fields.number<uint32_t>();
  const auto number = fields.number<uint32_t>();
  const std::string_view name = fields.short_text();
  if (number >= sent_treatments_.size())
    throw InputError("a rule names a treatment that its frame has not defined");
  const SentTreatment& sent = sent_treatments_[number];
  if (sent.treatment == nullptr || !takes_binary_) return refuse_binary_rule(sent);
  Change& change = changes_.emplace_back(kind, stage_);
  change.rule.name = name;
  change.rule.match = fields.rest();
  change.rule.treatment = sent.treatment;
  change.rule.priority = priority;
  change.rule.expires = expires_;
  change.rule.origin = Origin::Runtime;
}

void DecodedBatch::read_frame(ByteView records) {
  using Kind = Change::Kind;
  using wire::Tag;
  stage_ = directory_ = {};
  stage_type_ = nullptr;
  takes_binary_ = true;
  expires_ = {};
  sent_treatments_.clear();
  for (wire::Reader reader(records); !reader.empty();) {
    const auto [tag, body] = reader.record();
    // clang-format off
    switch (tag) {
      case Tag::Add:            read_rule(Kind::Add, body); break;
      case Tag::Replace:        read_rule(Kind::Replace, body); break;
      case Tag::Put:            read_rule(Kind::Put, body); break;
      case Tag::Delete:         changes_.emplace_back(Kind::Delete, stage_).rule.name = body; break;
      case Tag::DeleteIfExists: changes_.emplace_back(Kind::DeleteIfExists, stage_).rule.name = body; break;
      case Tag::AddText:        read_text_rule(Kind::Add, body); break;
      case Tag::ReplaceText:    read_text_rule(Kind::Replace, body); break;
      case Tag::PutText:        read_text_rule(Kind::Put, body); break;
      case Tag::Stage:          read_stage(body); break;
      case Tag::Treatment:      read_treatment(body); break;
      case Tag::Ttl:            read_ttl(body); break;
      case Tag::Directory:      directory_ = body; break;
      // Skipping it could put in force a rule other than the one that was meant.
      default: throw InputError(fmt::format("the batch has a record with the unknown tag {}; is the daemon older "
                                            "than the client?", static_cast<unsigned>(tag)));
    }
    // clang-format on
  }
}

void DecodedBatch::read_text_rule(Change::Kind kind, std::string_view text) {
  try {
    if (stage_type_ == nullptr) refuse_unknown_stage(policy_, stage_);
    if (!text_reader_) text_reader_.emplace();
    const YamlDocument document(text);
    RuleSpec rule =
        text_reader_->read(document.root(), *stage_type_, {policy_.ports(), directory_}, kRuntimePriority);
    made_up_name_ = document.root().find("name") == nullptr;
    rule.name = keep(rule.name);
    rule.match = keep(rule.match);
    rule.line = 0;
    rule.expires = expires_;
    rule.origin = Origin::Runtime;
    changes_.push_back({kind, stage_, rule});
  } catch (const InputError& error) {
    refuse(error);
  }
}

ByteView DecodedBatch::keep(ByteView bytes) {
  if (bytes.empty()) return {};
  if (bytes.size() > room_) throw Error("the batch's rules take too much memory; split it");
  room_ -= bytes.size();
  auto* const copy = static_cast<char*>(text_storage_.allocate(bytes.size(), 1));
  return {copy, bytes.copy(copy, bytes.size())};
}

void DecodedBatch::read_stage(std::string_view name) {
  const std::optional<size_t> index = policy_.find_stage(name);
  stage_ = name;
  stage_type_ = index ? policy_.layout().stages[*index].type : nullptr;
  // Other types' encodings are private to the daemon. The policy reports a stage that does not exist.
  takes_binary_ = stage_type_ == nullptr || stage_type_->name() == "flower";
}

void DecodedBatch::read_treatment(ByteView body) {
  wire::Reader fields(body);
  const auto verdict = fields.number<uint8_t>();
  const std::string_view target = fields.short_text();
  try {
    sent_treatments_.push_back(
        {&treatments_.emplace_back(make_sent_treatment(verdict, target, fields.rest()))});
  } catch (const InputError& error) {
    sent_treatments_.push_back({nullptr, error});
  }
}

void DecodedBatch::read_ttl(ByteView body) {
  wire::Reader fields(body);
  const auto ttl = fields.number<uint64_t>();
  if (!fields.empty()) throw InputError("a ttl record is too long");
  if (ttl > static_cast<uint64_t>(kLongestDuration.count())) {
    throw InputError(fmt::format("a ttl is longer than {}", print_duration(kLongestDuration)));
  }
  expires_ = ttl == 0 ? Deadline() : now_ + std::chrono::milliseconds(ttl);
  has_ttl_ = has_ttl_ || ttl != 0;
}

void DecodedBatch::refuse(const InputError& error) {
  refusals_.push_back({changes_.size() + refusals_.size(), error.position(), error.what()});
}

void DecodedBatch::refuse_binary_rule(const SentTreatment& sent) {
  if (takes_binary_) return refuse(*sent.error);
  refuse(InputError(fmt::format("the stage {} is of type {}, and takes its rules as text",
                                quote_for_message(stage_), stage_type_->name())));
}

std::vector<DecodedBatch::Refusal> DecodedBatch::merge_refusals(std::vector<ChangeError> errors) {
  std::stable_sort(errors.begin(), errors.end(), [](const ChangeError& left, const ChangeError& right) {
    return left.index < right.index;
  });
  std::vector<Refusal> merged;
  merged.reserve(refusals_.size() + errors.size());
  size_t skipped = 0;  // the policy did not see these, so its indexes are short by as many
  for (ChangeError& error : errors) {
    while (skipped < refusals_.size() && refusals_[skipped].index <= error.index + skipped) {
      merged.push_back(std::move(refusals_[skipped++]));
    }
    merged.push_back({error.index + skipped, {}, std::move(error.message)});
  }
  while (skipped < refusals_.size()) merged.push_back(std::move(refusals_[skipped++]));
  return merged;
}

}  // namespace weir::control
