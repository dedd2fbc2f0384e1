#include "bench/features/host_firewall.h"

#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <fmt/core.h>
#include <libmnl/libmnl.h>
#include <linux/if_link.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <net/if.h>

#include <fstream>
#include <optional>
#include <random>
#include <thread>

#include "bench/measure.h"
#include "bench/updates/updates_process.h"
#include "weir/client/client.h"
#include "weir/packet/address_text.h"

namespace weir::bench {
namespace {

constexpr uint64_t kBanMilliseconds = 3'600'000;

std::string host_rule_file(bool has_list, bool sleeps) {
  return fmt::format(R"(version: 1
ports: [{{name: wan, iface: wan}}]
host: [arp, nd]
idle: {}
sets: {{banned: {{{}}}}}
stages:
  - name: input
    type: flower
    rules:
      - {{name: banned, match: {{src_ip: {{set: banned}}}}, verdict: drop}}
      - {{name: known, match: {{ct_state: [established, related]}}, verdict: pass}}
      - {{name: invalid, match: {{ct_state: invalid}}, verdict: drop}}
      - {{name: services, match: {{ip_proto: tcp, dst_port: [{}, https, {}]}}, verdict: pass}}
      - {{name: ping, match: {{ip_proto: icmp, icmp_type: echo-request}}, verdict: pass}}
      - {{name: ping6, match: {{ip_proto: icmpv6, icmp_type: echo-request}}, verdict: pass}}
default: drop
)",
                     sleeps ? "sleep" : "spin", has_list ? "file: list.txt" : "", kWebPort, kBulkPort);
}

class WeirFirewall final : public Firewall {
 public:
  WeirFirewall(const BlockList& list, bool sleeps) {
    std::string lines;
    for (const uint32_t network : list.networks) lines += print_ipv4(network) + "/24\n";
    for (const uint32_t host : list.hosts) lines += print_ipv4(host) + "\n";
    std::ofstream(home_.path("list.txt")) << lines;
    std::ofstream(home_.path("rules.yaml")) << host_rule_file(!lines.empty(), sleeps);
    // A core of its own if there is a third, and else the server's.
    const int core = core_number(core_number(2) != core_number(0) ? 2 : 1);
    weir_.emplace(
        std::vector<std::string>{"weir", fmt::format("--lcores=0@{}", core), "--no-huge", "--no-pci", "--",
                                 "--config", home_.path("rules.yaml"), "--control", home_.path("control")},
        "", std::vector{"RUNTIME_DIRECTORY=" + home_.path(), "WEIR_RUN_DIR=" + home_.path()});
    for (const Stopwatch patience; !is_settled();
         std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
      if (patience.seconds() > 60) throw Error("weir did not start: " + weir_->output(4096));
    }
  }

  // SIGTERM would leave the filter in force.
  ~WeirFirewall() override {
    weir_->signal(SIGINT);
    weir_->signal(SIGCONT);
    try {
      weir_->wait();
    } catch (const Error& error) {
      fmt::print(stderr, "weir-bench: {}\n", error.what());
    }
  }

  void ban(uint32_t address) override {
    client_->command("set", {{"op", "add"},
                             {"name", "banned"},
                             {"addresses", print_ipv4(address)},
                             {"ttl_ms", std::to_string(kBanMilliseconds)}});
  }
  void pause() override { weir_->signal(SIGSTOP); }
  void resume() override { weir_->signal(SIGCONT); }

 private:
  bool is_settled() {
    try {
      client_.emplace(home_.path("control"), std::chrono::seconds(20));
      return client_->command("stats", {{"format", "json"}}).output.find(R"("settled":true)") !=
             std::string::npos;
    } catch (const Error&) {
      return false;
    }
  }

  TemporaryDirectory home_;
  std::optional<Child> weir_;
  std::optional<client::Client> client_;
};

// A hash table of fixed size for each prefix length is the quickest set that nftables has.
std::string nft_hash_set(std::string_view name, const std::vector<uint32_t>& addresses) {
  std::string text =
      fmt::format("set {} {{ type ipv4_addr; size {}; elements = {{\n", name, addresses.size());
  for (const uint32_t address : addresses) text += print_ipv4(address) + ",\n";
  return text + "}; }\n";
}

// The drops come before the connection tracker, so that a flood never reaches it.
std::string nft_script(const BlockList& list) {
  const bool has_list = !list.hosts.empty();
  return fmt::format(
      R"(table inet host {{
{}
set banned {{ type ipv4_addr; flags timeout; }}
chain early {{
  type filter hook prerouting priority raw;
  ip saddr @banned drop
  {}
}}
chain input {{
  type filter hook input priority filter; policy drop;
  ct state established,related accept
  ct state invalid drop
  tcp dport {{ {}, 443, {} }} accept
  icmp type echo-request accept
  icmpv6 type {{ echo-request, nd-neighbor-solicit, nd-neighbor-advert, nd-router-advert }} accept
}}
}}
)",
      has_list ? nft_hash_set("networks", list.networks) + nft_hash_set("hosts", list.hosts) : "",
      has_list ? "ip saddr & 255.255.255.0 @networks drop; ip saddr @hosts drop" : "", kWebPort, kBulkPort);
}

UniqueFd attach_empty_program() {
  const bpf_insn code[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = XDP_PASS},
                           {.code = BPF_JMP | BPF_EXIT}};
  const UniqueFd program(bpf_prog_load(BPF_PROG_TYPE_XDP, "empty", "", code, std::size(code), nullptr));
  const bpf_link_create_opts native{.sz = sizeof native, .flags = XDP_FLAGS_DRV_MODE};
  UniqueFd link(
      program ? bpf_link_create(program.get(), static_cast<int>(if_nametoindex("wan")), BPF_XDP, &native)
              : -1);
  if (!link) throw_errno("attaching an empty XDP program");
  return link;
}

class Nftables final : public Firewall {
 public:
  Nftables(const BlockList& list, bool behind_xdp) {
    if (!netlink_ || mnl_socket_bind(netlink_.get(), 0, MNL_SOCKET_AUTOPID) != 0)
      throw_errno("opening netlink");
    Child({"nft", "-f", "-"}, nft_script(list)).wait();
    if (behind_xdp) program_ = attach_empty_program();
  }

  // Straight through netlink, since starting nft for each would cost more than the change.
  void ban(uint32_t address) override {
    alignas(nlmsghdr) char buffer[1024];
    char* end = buffer;
    const auto begin_message = [&](uint16_t type, uint16_t flags) {
      nlmsghdr* const message = mnl_nlmsg_put_header(end);
      message->nlmsg_type = type;
      message->nlmsg_flags = NLM_F_REQUEST | flags;
      *static_cast<nfgenmsg*>(mnl_nlmsg_put_extra_header(message, sizeof(nfgenmsg))) = {
          NFPROTO_INET, NFNETLINK_V0, htons(NFNL_SUBSYS_NFTABLES)};
      return message;
    };
    end += begin_message(NFNL_MSG_BATCH_BEGIN, 0)->nlmsg_len;
    nlmsghdr* const add =
        begin_message(NFNL_SUBSYS_NFTABLES << 8 | NFT_MSG_NEWSETELEM, NLM_F_CREATE | NLM_F_ACK);
    mnl_attr_put_strz(add, NFTA_SET_ELEM_LIST_TABLE, "host");
    mnl_attr_put_strz(add, NFTA_SET_ELEM_LIST_SET, "banned");
    nlattr* const elements = mnl_attr_nest_start(add, NFTA_SET_ELEM_LIST_ELEMENTS);
    nlattr* const element = mnl_attr_nest_start(add, NFTA_LIST_ELEM);
    mnl_attr_put_u64(add, NFTA_SET_ELEM_TIMEOUT, htobe64(kBanMilliseconds));
    nlattr* const key = mnl_attr_nest_start(add, NFTA_SET_ELEM_KEY);
    mnl_attr_put_u32(add, NFTA_DATA_VALUE, htonl(address));
    for (nlattr* const nest : {key, element, elements}) mnl_attr_nest_end(add, nest);
    end += add->nlmsg_len;
    end += begin_message(NFNL_MSG_BATCH_END, 0)->nlmsg_len;

    if (mnl_socket_sendto(netlink_.get(), buffer, end - buffer) < 0) throw_errno("sending a ban to nftables");
    const ssize_t size = mnl_socket_recvfrom(netlink_.get(), buffer, sizeof buffer);
    if (size < 0 || mnl_cb_run(buffer, size, 0, 0, nullptr, nullptr) < 0)
      throw_errno("adding a ban to nftables");
  }

 private:
  std::unique_ptr<mnl_socket, int (*)(mnl_socket*)> netlink_{
      mnl_socket_open2(NETLINK_NETFILTER, SOCK_CLOEXEC), mnl_socket_close};
  UniqueFd program_;
};

}  // namespace

BlockList::BlockList(size_t size) {
  if (size == 0) return;
  for (uint32_t n = 0; n < 256; ++n) networks.push_back(kFloodNetwork + (n << 8));
  std::mt19937 random(1);
  for (uint32_t n = 0; n < size - 256; ++n) {
    // An odd factor gives each a /24 of its own, and the whole ones among them never adjoin.
    const uint32_t network = 0xf0000000 | static_cast<uint32_t>(n * size_t{648'391} % kMost) << 8;
    n % 8 == 0 ? networks.push_back(network) : hosts.push_back(network + 1 + random() % 254);
  }
}

std::unique_ptr<Firewall> start_weir_firewall(const BlockList& list, bool sleeps) {
  return std::make_unique<WeirFirewall>(list, sleeps);
}

std::unique_ptr<Firewall> start_nftables(const BlockList& list, bool behind_xdp) {
  return std::make_unique<Nftables>(list, behind_xdp);
}

}  // namespace weir::bench
