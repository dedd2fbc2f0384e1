// What names a flow, and its two hashes.
#pragma once

#define XXH_INLINE_ALL
#define XXH_FORCE_MEMORY_ACCESS 0  // by memcpy, so that it may read keys of any type
#include <xxhash.h>

#include <optional>
#include <string_view>

#include "weir/base/keyed_hash.h"
#include "weir/packet/header_editor.h"

namespace weir::balance {

// As the client's packets have it.
struct FlowKey {
  AddressWords source{};
  AddressWords destination{};
  uint32_t ports = 0;  // source << 16 | destination
  uint32_t kind = 0;   // the protocol, and tag::kIpv6

  bool is_ipv6() const noexcept { return (kind & tag::kIpv6) != 0; }
  uint64_t ipv4_pair() const noexcept { return uint64_t{source[0]} << 32 | destination[0]; }
  uint64_t rest() const noexcept { return uint64_t{ports} << 32 | kind; }
  FlowKey addresses_alone() const noexcept { return {source, destination, 0, kind & tag::kIpv6}; }
};

// Of an IP packet. The ports are stale if it has none.
[[gnu::always_inline]] inline FlowKey flow_of(const Burst& burst, unsigned i) noexcept {
  const auto& word = burst.key.word;
  FlowKey flow{{word[kWordSrc0][i]},
               {word[kWordDst0][i]},
               word[kWordPorts][i],
               word[kWordTag][i] & (tag::kProtocol | tag::kIpv6)};
  if (flow.is_ipv6()) {
    flow.source = {word[kWordSrc0][i], word[kWordSrc1][i], word[kWordSrc2][i], word[kWordSrc3][i]};
    flow.destination = {word[kWordDst0][i], word[kWordDst1][i], word[kWordDst2][i], word[kWordDst3][i]};
  }
  return flow;
}

// The flow whose reply an ICMP error quotes, with its addresses alone if the quote has no ports. Nothing for
// any other packet, or if read_icmp_quote refuses it.
std::optional<FlowKey> quoted_flow(Burst& burst, unsigned i) noexcept;

// Picks a flow's slot. It is the same on every machine with this key, and must stay so from release to
// release. Any thread may use it.
class FleetHash {
 public:
  explicit FleetHash(std::string_view key);

  [[gnu::always_inline]] uint64_t operator()(const FlowKey& flow) const noexcept {
    if (flow.is_ipv6()) return of_ipv6(flow);
    const uint64_t words[] = {flow.ipv4_pair(), flow.rest()};
    return XXH3_64bits_withSecret(words, sizeof words, secret_.data(), sizeof secret_);
  }

 private:
  uint64_t of_ipv6(FlowKey flow) const noexcept;

  std::array<uint64_t, XXH3_SECRET_SIZE_MIN / 8> secret_{};
};

// Places a flow in the flow tables. Its secret is this process's own, so flows outlast a change of the
// fleet's key, and a key that is public gives nobody a way to crowd one bucket. Any thread may use it.
class PrivateHash {
 public:
  [[gnu::always_inline]] uint64_t operator()(const FlowKey& flow) const noexcept {
    const auto pair = [&](unsigned part) {
      return uint64_t{flow.source[part]} << 32 | flow.destination[part];
    };
    return flow.is_ipv6() ? hash_(pair(0), flow.rest(), pair(1), pair(2), pair(3))
                          : hash_(pair(0), flow.rest());
  }

 private:
  KeyedHash hash_;
};

}  // namespace weir::balance
