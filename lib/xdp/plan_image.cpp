#include "weir/xdp/plan_image.h"

#include <algorithm>
#include <bit>

#include "weir/base/error.h"
#include "weir/xdp/match_compiler.h"
#include "weir/xdp/table_formats.h"

namespace weir {
namespace {

static_assert(PlanLimits().groups + 1 < WEIR_MAX_GROUPS &&
              PlanLimits().queue_classes < WEIR_MAX_QUEUE_CLASSES &&
              PlanLimits().tests_in_match <= WEIR_MAX_MATCH_TESTS && kMostPending == WEIR_MAX_PENDING &&
              kFirstPendingTest + kMostPending * PlanLimits().tests_in_match <= WEIR_MAX_PLAN_TESTS);
static_assert(int(XdpAction::Drop) == WEIR_DROP && int(XdpAction::Pass) == WEIR_PASS &&
              int(XdpAction::GoOn) == WEIR_GO_ON && int(XdpAction::Send) == WEIR_SEND &&
              int(XdpTracking::Host) == WEIR_TRACKS_HOST &&
              int(XdpTracking::InWorkers) == WEIR_TRACKS_IN_WORKERS);
static_assert(kMaxPorts == WEIR_MAX_PORTS && kNoRank == WEIR_NO_RANK &&
              sizeof(weir_plan) < WEIR_PAGE_BYTES / 2);
static_assert(sizeof(weir_narrow_bucket) == 32 && sizeof(weir_wide_bucket) == 64 &&
              sizeof(weir_wide_step) == 32);

constexpr unsigned kMostIndexBits = 20;

size_t whole_lines(size_t bytes) { return (bytes + 63) / 64 * 64; }

// Appends one key's table to the image.
template <class Format>
class RankTableWriter {
 public:
  using Value = typename Format::Value;

  // It leaves room for about `patches` of them.
  RankTableWriter(PlanImage& image, unsigned key_bits, size_t patches)
      : out_(image.tables), out_at_(image.tables_at), key_bits_(key_bits), patches_(patches) {}

  weir_table write(std::vector<RankedSpan<Value>> spans, SpareSteps& spare) {
    steps_ = flatten(std::move(spans));
    hash_single_values();
    if (patches_ != 0 || steps_.size() > 1 || steps_.front().rank != kNoRank) index_steps(spare);
    return table_;
  }

 private:
  template <class Item>
  uint32_t append(const std::vector<Item>& items) {
    const size_t at = out_at_ + out_.size();
    out_.append(reinterpret_cast<const char*>(items.data()), items.size() * sizeof(Item));
    out_.resize(whole_lines(out_.size()));
    return static_cast<uint32_t>(at);
  }

  bool is_single(size_t i) const {
    return i + 1 < steps_.size() && steps_[i].rank != kNoRank && steps_[i + 1].start - steps_[i].start == 1;
  }

  void hash_single_values() {
    size_t singles = 0;
    for (size_t i = 0; i < steps_.size(); ++i) singles += is_single(i) ? 1 : 0;
    if (singles + patches_ == 0) return;
    // A small table is sparse, so that nearly every value has the first cell and the search is predictable.
    const size_t sparse = std::min<size_t>(8 * singles, 1024);
    std::vector<typename Format::Bucket> buckets(
        std::bit_ceil(std::max({sparse, 1 + singles * 5 / 2 / Format::kCells, patches_ / 2})));
    table_.bucket_mask = buckets.size() - 1;
    // The hash table is asked first, so the step before may run on over a value that is there.
    std::vector<RankStep<Value>> rest;
    for (size_t i = 0; i < steps_.size(); ++i) {
      if (!is_single(i) || !take(buckets[Format::hash(steps_[i].start) & table_.bucket_mask], steps_[i]))
        add_step(rest, steps_[i]);
    }
    rest.front().start = 0;
    steps_ = std::move(rest);
    table_.buckets_at = append(buckets);
  }

  static bool take(typename Format::Bucket& bucket, RankStep<Value> step) {
    const size_t cell = std::find(bucket.rank, bucket.rank + Format::kCells, 0) - bucket.rank;
    if (cell == Format::kCells) return false;
    Format::put(bucket, cell, step.start);
    bucket.rank[cell] = step.rank + 1;
    return true;
  }

  void index_steps(SpareSteps& spare) {
    const unsigned bits = std::min<unsigned>(
        {kMostIndexBits, key_bits_, unsigned(std::bit_width(std::max(steps_.size(), patches_ / 2)))});
    const unsigned shift = key_bits_ - bits;
    std::vector<weir_index> index(size_t{1} << bits);
    uint32_t last = 0;
    const auto advance_to = [&](Value value) {
      while (last + 1 < steps_.size() && steps_[last + 1].start <= value) ++last;
      return last;
    };
    for (size_t i = 0; i < index.size(); ++i) {
      const Value low = static_cast<Value>(i) << shift;
      index[i].first = advance_to(low);
      index[i].count = advance_to(low | static_cast<Value>(low_bits(shift))) - index[i].first + 1;
    }
    table_.index_shift = shift % 32;  // within the first word
    table_.index_at = append(index);
    std::vector<typename Format::Step> encoded(steps_.size() + 2 * patches_);
    spare = {steps_.size(), encoded.size()};
    std::transform(steps_.begin(), steps_.end(), encoded.begin(), Format::encode);
    table_.steps_at = append(encoded);
  }

  Bytes& out_;
  const size_t out_at_;
  const unsigned key_bits_;
  const size_t patches_;
  std::vector<RankStep<Value>> steps_;
  weir_table table_{};
};

weir_key key_number(std::optional<Field> key) {
  if (!key) return WEIR_KEY_NONE;
  if (key == Field::SrcIp) return WEIR_KEY_SRC;
  if (key == Field::DstIp) return WEIR_KEY_DST;
  return key == Field::SrcPort ? WEIR_KEY_SRC_PORT : WEIR_KEY_DST_PORT;
}

// The more a new plan would cost, the more patches this one should take first.
size_t patches_for_each_group(std::span<const PlanGroup> groups) {
  constexpr size_t kFewest = 512;
  constexpr size_t kMost = 32768;
  size_t spans = 0;
  for (const PlanGroup& group : groups) spans += group.narrow.size() + kWideSpanCost * group.wide.size();
  const auto takers = static_cast<size_t>(std::ranges::count_if(groups, &PlanGroup::takes_patches));
  return std::max(kFewest, std::min(spans / 32, kMost) / std::max<size_t>(takers, 1));
}

void write_groups(PlanImage& image, std::vector<PlanGroup>& groups, std::span<const std::string> ports) {
  std::vector<ByteView> matches;
  for (const PlanGroup& group : groups) matches.emplace_back(group.match);
  const std::vector<uint32_t> starts = compile_matches(matches, ports, image.head->tests);
  for (weir_group& unused : image.head->groups) unused.first = kNoRank;
  const size_t room = patches_for_each_group(groups);
  image.spare.resize(groups.size());
  for (size_t i = 0; i < groups.size(); ++i) {
    PlanGroup& group = groups[i];
    weir_group& out = image.head->groups[i] = {group.first, starts[i], key_number(group.key), group.tracked};
    if (group.holding != Holding::Always) image.head->left_out[0] |= uint64_t{1} << i;
    if (group.holding == Holding::Never) image.head->left_out[1] |= uint64_t{1} << i;
    if (!group.key) continue;
    const size_t patches = group.takes_patches ? room : 0;
    out.narrow = RankTableWriter<NarrowFormat>(image, field_info(*group.key).bits, patches)
                     .write(std::move(group.narrow), image.spare[i].narrow);
    out.wide =
        RankTableWriter<WideFormat>(image, 128, patches).write(std::move(group.wide), image.spare[i].wide);
  }
}

weir_list list_of_class(const weir_plan& head, uint32_t queue_class) {
  weir_list list{.key = WEIR_KEY_NONE, .rest = kNoRank};
  for (const unsigned index : Bits(head.groups_of_class[queue_class])) {
    const weir_group& group = head.groups[index];
    if (list.key != WEIR_KEY_NONE || group.start != WEIR_MET || group.tracked != 0 ||
        (group.key != WEIR_KEY_SRC && group.key != WEIR_KEY_DST)) {
      list.rest = group.first;
      break;
    }
    list = {group.key, weir_cell(queue_class, index, 0), kNoRank, group.narrow, group.wide};
  }
  return list;
}

}  // namespace

PlanImage make_plan_image(XdpPlan plan, std::span<const std::string> ports, unsigned cpus) {
  PlanImage image{std::make_unique<weir_plan>()};
  weir_plan& head = *image.head;
  head.slots_offset = weir_cell(plan.queue_classes.size() + 1, 0, 0) * sizeof(weir_traffic);
  head.bytes_per_cpu = whole_lines(head.slots_offset + plan.rules.size() * sizeof(weir_traffic));
  const size_t head_bytes = whole_lines(sizeof head);
  const size_t counter_bytes = size_t{cpus} * head.bytes_per_cpu;
  // Every page but the first costs a packet a look-up, so counters stay there unless they would crowd it.
  const bool counters_first = counter_bytes <= WEIR_PAGE_BYTES / 4;
  image.tables_at = head_bytes + (counters_first ? counter_bytes : 0);
  write_groups(image, plan.groups, ports);
  head.lists[0] = list_of_class(head, 0);
  for (size_t i = 0; i < plan.queue_classes.size(); ++i) {
    head.groups_of_class[i + 1] = plan.queue_classes[i].groups;
    head.lists[i + 1] = list_of_class(head, i + 1);
    for (size_t queue = 0; queue < kMaxQueues; ++queue) {
      if (plan.queue_classes[i].queues[queue]) head.class_of[plan.queue_classes[i].port][queue] = i + 1;
    }
  }
  head.end = head.valid_end = rank_of_slot(plan.rules.size());
  head.tracking = static_cast<uint32_t>(plan.tracking);
  head.passes_unknown = plan.passes_unknown ? 1 : 0;
  head.passes_malformed = plan.passes_malformed ? 1 : 0;
  head.rules_at = image.tables_at + image.tables.size();
  for (const PlannedRule& rule : plan.rules) {
    const int flags = (rule.monitors ? WEIR_RULE_MONITORS : 0) |
                      (rule.leaves_fragments ? WEIR_RULE_LEAVES_FRAGMENTS : 0) |
                      (rule.leaves_first_fragments ? WEIR_RULE_LEAVES_FIRST_FRAGMENTS : 0) |
                      (rule.leaves_hidden_protocols ? WEIR_RULE_LEAVES_HIDDEN_PROTOCOLS : 0);
    const weir_rule laid_out{0, uint8_t(rule.action), uint8_t(rule.held), rule.next_group, uint8_t(flags)};
    image.tables.append(reinterpret_cast<const char*>(&laid_out), sizeof laid_out);
  }
  const size_t rules_end = image.tables_at + whole_lines(image.tables.size());
  head.counters_at = counters_first ? head_bytes : rules_end;
  image.size = rules_end + (counters_first ? 0 : counter_bytes);
  if (image.size > INT32_MAX) throw Error("the tables would take over 2 GiB");
  return image;
}

}  // namespace weir
