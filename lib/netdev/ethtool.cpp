#include "weir/netdev/ethtool.h"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "weir/base/error.h"
#include "weir/base/unique_fd.h"

namespace weir {
namespace {

bool ask_ethtool(const std::string& iface, void* command) {
  const UniqueFd socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq request{};
  iface.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_data = static_cast<char*>(command);
  return socket && ioctl(socket.get(), SIOCETHTOOL, &request) >= 0;
}

// A zeroed command that ends in an array of `tail_bytes`.
template <class Command>
class LongCommand {
 public:
  LongCommand(uint32_t code, size_t tail_bytes)
      : storage_((sizeof(Command) + tail_bytes) / sizeof(uint64_t) + 1) {
    get()->cmd = code;
  }
  Command* get() { return reinterpret_cast<Command*>(storage_.data()); }
  Command* operator->() { return get(); }

 private:
  std::vector<uint64_t> storage_;
};

// A name's place in the list is its bit. Empty on failure.
std::vector<std::string> bit_names(const std::string& iface, ethtool_stringset set) {
  LongCommand<ethtool_sset_info> sets(ETHTOOL_GSSET_INFO, sizeof(uint32_t));
  sets->sset_mask = uint64_t{1} << set;
  if (!ask_ethtool(iface, sets.get())) return {};
  const uint32_t count = sets->data[0];
  LongCommand<ethtool_gstrings> strings(ETHTOOL_GSTRINGS, size_t{count} * ETH_GSTRING_LEN);
  strings->string_set = set;
  strings->len = count;
  if (!ask_ethtool(iface, strings.get())) return {};
  std::vector<std::string> names;
  for (size_t bit = 0; bit < count; ++bit) {
    const char* name = reinterpret_cast<const char*>(strings->data) + bit * ETH_GSTRING_LEN;
    names.emplace_back(name, strnlen(name, ETH_GSTRING_LEN));
  }
  return names;
}

uint32_t feature_blocks(size_t features) { return (features + 31) / 32; }

}  // namespace

std::string read_driver(const std::string& iface) {
  ethtool_drvinfo info{.cmd = ETHTOOL_GDRVINFO};
  return ask_ethtool(iface, &info) ? info.driver : "";
}

Channels read_channels(const std::string& iface) {
  ethtool_channels channels{.cmd = ETHTOOL_GCHANNELS};
  if (!ask_ethtool(iface, &channels)) return {};
  return {channels.combined_count, channels.rx_count, channels.max_combined, channels.max_rx};
}

std::vector<uint16_t> read_rss_queues(const std::string& iface) {
  LongCommand<ethtool_rxfh_indir> length(ETHTOOL_GRXFHINDIR, 0);
  if (!ask_ethtool(iface, length.get())) return {};
  LongCommand<ethtool_rxfh_indir> table(ETHTOOL_GRXFHINDIR, length->size * sizeof(uint32_t));
  table->size = length->size;
  if (!ask_ethtool(iface, table.get())) return {};
  const std::set<uint16_t> queues(table->ring_index, table->ring_index + length->size);
  return {queues.begin(), queues.end()};
}

unsigned read_rx_ring(const std::string& iface) {
  ethtool_ringparam rings{.cmd = ETHTOOL_GRINGPARAM};
  return ask_ethtool(iface, &rings) ? rings.rx_pending : 0;
}

bool set_rx_ring(const std::string& iface, unsigned entries) {
  ethtool_ringparam rings{.cmd = ETHTOOL_GRINGPARAM};
  if (!ask_ethtool(iface, &rings)) return false;
  rings.cmd = ETHTOOL_SRINGPARAM;
  rings.rx_pending = entries;
  return ask_ethtool(iface, &rings);
}

std::optional<bool> read_private_flag(const std::string& iface, std::string_view name) {
  const std::vector<std::string> names = bit_names(iface, ETH_SS_PRIV_FLAGS);
  const auto found = std::find(names.begin(), names.end(), name);
  ethtool_value flags{.cmd = ETHTOOL_GPFLAGS};
  if (found == names.end() || found - names.begin() >= 32 || !ask_ethtool(iface, &flags)) return std::nullopt;
  return (flags.data >> (found - names.begin()) & 1) != 0;
}

std::vector<NicOffload> active_offloads(const std::string& iface) {
  const std::vector<std::string> names = bit_names(iface, ETH_SS_FEATURES);
  const uint32_t blocks = feature_blocks(names.size());
  LongCommand<ethtool_gfeatures> state(ETHTOOL_GFEATURES, blocks * sizeof(ethtool_get_features_block));
  state->size = blocks;
  if (names.empty() || !ask_ethtool(iface, state.get())) throw_errno("cannot read the offloads of " + iface);
  std::vector<NicOffload> active;
  for (size_t bit = 0; bit < names.size(); ++bit) {
    const ethtool_get_features_block& block = state->features[bit / 32];
    const uint32_t mask = 1U << bit % 32;
    if ((block.active & mask) != 0) active.push_back({names[bit], (block.available & mask) != 0});
  }
  return active;
}

bool set_offloads(const std::string& iface, std::span<const std::string> names, bool on) {
  const std::vector<std::string> known = bit_names(iface, ETH_SS_FEATURES);
  const uint32_t blocks = feature_blocks(known.size());
  LongCommand<ethtool_sfeatures> wish(ETHTOOL_SFEATURES, blocks * sizeof(ethtool_set_features_block));
  wish->size = blocks;
  for (size_t bit = 0; bit < known.size(); ++bit) {
    if (std::find(names.begin(), names.end(), known[bit]) == names.end()) continue;
    wish->features[bit / 32].valid |= 1U << bit % 32;
    if (on) wish->features[bit / 32].requested |= 1U << bit % 32;
  }
  return !known.empty() && ask_ethtool(iface, wish.get());
}

}  // namespace weir
