#include "bench/lookup/acl_lookup.h"

#include <fmt/core.h>
#include <netinet/in.h>
#include <rte_acl.h>
#include <rte_malloc.h>

#include <algorithm>

#include "bench/measure.h"
#include "weir/base/error.h"

namespace weir::bench {
namespace {

constexpr unsigned kMostAclFields = 11;
constexpr size_t kLargeTriesLimit = size_t{1} << 30;
RTE_ACL_RULE_DEF(AclRule, kMostAclFields);

// A record is a word with the protocol, the words of the two addresses, and a word with the ports.
rte_acl_config acl_config(unsigned address_words, AclLookup::Tries tries) {
  rte_acl_config config{.num_categories = 1,
                        .max_size = tries == AclLookup::Tries::Large ? kLargeTriesLimit : 0};
  const auto add = [&](uint8_t type, uint8_t size, uint32_t offset) {
    const auto field = static_cast<uint8_t>(config.num_fields++);
    config.defs[field] = {type, size, field, static_cast<uint8_t>(offset / 4), offset};
  };
  add(RTE_ACL_FIELD_TYPE_BITMASK, 1, 0);
  for (unsigned word = 1; word <= 2 * address_words; ++word) add(RTE_ACL_FIELD_TYPE_MASK, 4, 4 * word);
  add(RTE_ACL_FIELD_TYPE_RANGE, 2, 4 + 8 * address_words);
  add(RTE_ACL_FIELD_TYPE_RANGE, 2, 6 + 8 * address_words);
  return config;
}

AclRule acl_rule(const ClassBenchRule& rule, size_t index, bool ipv6) {
  AclRule out{};
  out.data = {1, static_cast<int32_t>(RTE_ACL_MAX_PRIORITY - index), static_cast<uint32_t>(index + 1)};
  rte_acl_field* field = out.field;
  field->value.u8 = rule.protocol;
  field++->mask_range.u8 = rule.protocol_mask;
  for (const auto& [address, length] :
       {std::pair(rule.src, rule.src_length), std::pair(rule.dst, rule.dst_length)}) {
    for (int word = 0; word < (ipv6 ? 4 : 1); ++word) {
      field->value.u32 = ipv6 ? widen_address(address)[word] : address;
      field++->mask_range.u32 =
          ipv6 ? std::clamp(static_cast<int>(widen_length(length)) - 32 * word, 0, 32) : length;
    }
  }
  field->value.u16 = rule.src_port_low;
  field++->mask_range.u16 = rule.src_port_high;
  field->value.u16 = rule.dst_port_low;
  field->mask_range.u16 = rule.dst_port_high;
  return out;
}

size_t eal_heap_bytes() {
  size_t bytes = 0;
  for (unsigned i = 0; i < rte_socket_count(); ++i) {
    rte_malloc_socket_stats stats{};
    if (rte_malloc_get_socket_stats(rte_socket_id_by_idx(i), &stats) == 0) bytes += stats.heap_allocsz_bytes;
  }
  return bytes;
}

}  // namespace

AclLookup::AclLookup(std::span<const ClassBenchRule> rules, std::span<const Header> trace, bool ipv6,
                     Tries tries)
    : context_(nullptr, rte_acl_free), tries_(tries), ipv6_(ipv6) {
  load(trace);

  // A name that is in use would give the old context back.
  static unsigned contexts = 0;
  const std::string name = fmt::format("acl{}", ++contexts);
  std::vector<AclRule> converted(rules.size());
  for (size_t i = 0; i < rules.size(); ++i) converted[i] = acl_rule(rules[i], i, ipv6);
  const rte_acl_param parameters{name.c_str(), SOCKET_ID_ANY, sizeof(AclRule),
                                 static_cast<uint32_t>(converted.size())};
  context_.reset(rte_acl_create(&parameters));
  if (!context_ || rte_acl_add_rules(context_.get(), reinterpret_cast<const rte_acl_rule*>(converted.data()),
                                     parameters.max_rule_num) != 0) {
    throw Error("rte_acl has no memory for the rules");
  }
  const rte_acl_config config = acl_config(ipv6 ? 4 : 1, tries);
  const size_t before = eal_heap_bytes();
  const Stopwatch watch;
  errno = -rte_acl_build(context_.get(), &config);
  if (errno != 0) throw_errno("rte_acl_build");
  build_seconds = watch.seconds();
  table_bytes = eal_heap_bytes() - before;
}

void AclLookup::load(std::span<const Header> trace) {
  records_.clear();
  pointers_.clear();
  const unsigned address_words = ipv6_ ? 4 : 1;
  for (const Header& header : trace) {
    records_.push_back(header.protocol);
    for (const uint32_t address : {header.src, header.dst}) {
      for (unsigned word = 0; word < address_words; ++word)
        records_.push_back(htonl(ipv6_ ? widen_address(address)[word] : address));
    }
    records_.push_back(htonl(header.src_port << 16 | header.dst_port));
  }
  for (size_t at = 0; at < records_.size(); at += 2 + 2 * address_words) {
    pointers_.push_back(reinterpret_cast<const uint8_t*>(&records_[at]));
  }
}

double AclLookup::choose_fastest(std::span<uint32_t> answers) {
  constexpr std::pair<enum rte_acl_classify_alg, const char*> kMethods[] = {
      {RTE_ACL_CLASSIFY_SCALAR, "scalar"},
      {RTE_ACL_CLASSIFY_SSE, "sse"},
      {RTE_ACL_CLASSIFY_AVX2, "avx2"},
      {RTE_ACL_CLASSIFY_AVX512X16, "avx512x16"},
      {RTE_ACL_CLASSIFY_AVX512X32, "avx512x32"}};
  double best = 0;
  std::pair<enum rte_acl_classify_alg, size_t> chosen;
  for (int round = 0; round < 2; ++round) {
    for (const auto& [method, name] : kMethods) {
      if (rte_acl_set_ctx_classify(context_.get(), method) != 0) continue;
      for (const size_t burst : {64, 256}) {
        burst_ = burst;
        const Stopwatch watch;
        run(answers);
        const double seconds = watch.seconds();
        if (best != 0 && seconds >= best) continue;
        best = seconds;
        chosen = {method, burst};
        settings = fmt::format("{}, bursts of {}, {} tries", name, burst,
                               tries_ == Tries::Large ? "large" : "small");
      }
    }
  }
  rte_acl_set_ctx_classify(context_.get(), chosen.first);
  burst_ = chosen.second;
  return best;
}

void AclLookup::run(std::span<uint32_t> answers) {
  for (size_t first = 0; first < answers.size(); first += burst_) {
    rte_acl_classify(context_.get(), &pointers_[first], &answers[first],
                     std::min(burst_, answers.size() - first), 1);
  }
}

}  // namespace weir::bench
