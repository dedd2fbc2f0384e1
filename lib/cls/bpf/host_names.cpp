// libpcap resolves host names while it compiles, and has no switch to stop it. So this reads an expression
// the way its scanner does, and finds the names first.
#include <arpa/inet.h>

#include <algorithm>
#include <cctype>
#include <unordered_set>

#include "weir/cls/bpf/filter.h"

namespace weir::bpf {
namespace {

// clang-format off
constexpr std::string_view kFilterKeywords[] = {
    "and", "or", "not", "src", "dst", "host", "net", "mask", "port", "portrange", "proto", "protochain", "gateway",
    "less", "greater", "byte", "broadcast", "multicast", "len", "length", "inbound", "outbound", "ifindex",
    "link", "ether", "ppp", "slip", "fddi", "tr", "wlan", "radio", "arp", "rarp", "ip", "ip6", "sctp", "tcp", "udp",
    "icmp", "icmp6", "igmp", "igrp", "pim", "vrrp", "carp", "ah", "esp", "atalk", "aarp", "decnet", "lat", "sca",
    "moprc", "mopdl", "iso", "esis", "es-is", "isis", "is-is", "l1", "l2", "iih", "lsp", "snp", "csnp", "psnp",
    "clnp", "stp", "ipx", "netbeui", "vlan", "mpls", "pppoed", "pppoes", "geneve", "llc",
    "type", "subtype", "direction", "dir", "address1", "addr1", "address2", "addr2", "address3", "addr3",
    "address4", "addr4", "ra", "ta", "lane", "metac", "bcc", "oam", "oamf4", "oamf4ec", "oamf4sc", "sc", "ilmic",
    "vpi", "vci", "connectmsg", "metaconnect", "on", "ifname", "rset", "ruleset", "rnr", "rulenum", "srnr",
    "subrulenum", "reason", "action", "fisu", "lssu", "lsu", "msu", "hfisu", "hlssu", "hmsu", "sio", "opc", "dpc",
    "sls", "hsio", "hopc", "hdpc", "hsls",
    "icmptype", "icmpcode", "icmp-echoreply", "icmp-unreach", "icmp-sourcequench", "icmp-redirect", "icmp-echo",
    "icmp-routeradvert", "icmp-routersolicit", "icmp-timxceed", "icmp-paramprob", "icmp-tstamp",
    "icmp-tstampreply", "icmp-ireq", "icmp-ireqreply", "icmp-maskreq", "icmp-maskreply",
    "icmp6type", "icmp6code", "icmp6-destinationunreach", "icmp6-packettoobig", "icmp6-timeexceeded",
    "icmp6-parameterproblem", "icmp6-echo", "icmp6-echoreply", "icmp6-multicastlistenerquery",
    "icmp6-multicastlistenerreportv1", "icmp6-multicastlistenerdone", "icmp6-routersolicit", "icmp6-routeradvert",
    "icmp6-neighborsolicit", "icmp6-neighboradvert", "icmp6-redirect", "icmp6-routerrenum",
    "icmp6-nodeinformationquery", "icmp6-nodeinformationresponse", "icmp6-ineighbordiscoverysolicit",
    "icmp6-ineighbordiscoveryadvert", "icmp6-multicastlistenerreportv2", "icmp6-homeagentdiscoveryrequest",
    "icmp6-homeagentdiscoveryreply", "icmp6-mobileprefixsolicit", "icmp6-mobileprefixadvert",
    "icmp6-certpathsolicit", "icmp6-certpathadvert", "icmp6-multicastrouteradvert",
    "icmp6-multicastroutersolicit", "icmp6-multicastrouterterm",
    "tcpflags", "tcp-fin", "tcp-syn", "tcp-rst", "tcp-push", "tcp-ack", "tcp-urg", "tcp-ece", "tcp-cwr"};
// clang-format on

// A name after one of these is a service, a protocol or a word of libpcap's own.
constexpr std::string_view kLocalQualifiers[] = {"port", "portrange", "proto", "protochain", "llc"};

constexpr std::string_view kHexDigits = "0123456789abcdefABCDEF";

bool is_made_of(std::string_view word, std::string_view letters) {
  return !word.empty() && word.find_first_not_of(letters) == std::string_view::npos;
}

bool is_filter_number(std::string_view word) {
  if (word.starts_with("0x") || word.starts_with("0X")) return is_made_of(word.substr(2), kHexDigits);
  return is_made_of(word, kHexDigits.substr(0, 10));
}

// How many parts `word` has between separators, or 0 if one of them is not good.
template <class IsGood>
size_t count_parts(std::string_view word, char separator, IsGood is_good) {
  for (size_t parts = 1;; ++parts) {
    const size_t end = word.find(separator);
    if (!is_good(word.substr(0, end))) return 0;
    if (end == std::string_view::npos) return parts;
    word.remove_prefix(end + 1);
  }
}

bool is_literal(std::string_view word) {
  const auto hex_digits = [](size_t least, size_t most) {
    return [=](std::string_view part) {
      return part.size() >= least && part.size() <= most && is_made_of(part, kHexDigits);
    };
  };
  const size_t numbers = count_parts(word, '.', is_filter_number);
  if (numbers >= 1 && numbers <= 4) return true;
  for (const char separator : {':', '-', '.'}) {
    if (count_parts(word, separator, hex_digits(1, 2)) == 6) return true;
  }
  if (count_parts(word, '.', hex_digits(4, 4)) == 3 || hex_digits(12, 12)(word)) return true;
  in6_addr address{};
  return word.find(':') != std::string_view::npos &&
         inet_pton(AF_INET6, std::string(word).c_str(), &address) == 1;
}

bool is_alphanumeric(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }

// The word at the start of `text`: a name, a keyword, a number or an address. Empty if there is none.
std::string_view leading_word(std::string_view text) {
  if (text[0] == '\\') return text.substr(0, text.find_first_of(" !()\n\t"));
  if (!is_alphanumeric(text[0]) && text[0] != ':') return {};
  const auto is_outside = [](char c) {
    return !is_alphanumeric(c) && c != '-' && c != '_' && c != '.' && c != ':';
  };
  std::string_view word(text.begin(), std::find_if(text.begin(), text.end(), is_outside));
  if (word.find(':') != std::string_view::npos && !is_literal(word)) word = word.substr(0, word.find(':'));
  return word.substr(0, word.find_last_not_of("-_") + 1);
}

}  // namespace

std::span<const std::string_view> filter_keywords() { return kFilterKeywords; }

std::optional<std::string_view> find_host_name(std::string_view expression) {
  static const std::unordered_set<std::string_view> keywords(std::begin(kFilterKeywords),
                                                             std::end(kFilterKeywords));
  // A bare name takes the last qualifier, as in `port ssh or http`, but not one from inside parentheses.
  std::vector<bool> names_are_local = {false};
  while (!expression.empty()) {
    const std::string_view word = leading_word(expression);
    if (word.empty()) {
      if (expression[0] == '(') names_are_local.push_back(names_are_local.back());
      if (expression[0] == ')' && names_are_local.size() > 1) names_are_local.pop_back();
    } else if (keywords.contains(word)) {
      if (word != "and" && word != "or" && word != "not")
        names_are_local.back() =
            std::count(std::begin(kLocalQualifiers), std::end(kLocalQualifiers), word) != 0;
    } else if (!names_are_local.back() && !is_literal(word)) {
      return word;
    }
    expression.remove_prefix(std::max<size_t>(word.size(), 1));
  }
  return std::nullopt;
}

}  // namespace weir::bpf
