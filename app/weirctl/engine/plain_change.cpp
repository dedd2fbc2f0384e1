#include "plain_change.h"

#include <netinet/in.h>

#include <utility>

#include "weir/packet/match.h"
#include "weir/pipeline/spec.h"

namespace weirctl {
namespace {

using weir::Field;

// Each step returns false to give the line up.
class PlainScanner {
 public:
  explicit PlainScanner(std::string_view line)
      : start_(line.data()), at_(start_), end_(start_ + line.size()) {}

  // As one function, each comparison has a constant length and needs no call.
  [[gnu::flatten]] bool read(PlainChange& change, weir::Bytes& match) {
    enum : uint8_t { kOp = 1, kStage = 2, kRule = 4, kName = 8 };
    unsigned seen = 0;
    const bool whole = object([&] {
      if (key("\"op\"", seen, kOp)) return operation(change.op);
      if (key("\"stage\"", seen, kStage)) return text(change.stage);
      const bool is_rule = key("\"rule\"", seen, kRule);
      if (!is_rule && !key("\"name\"", seen, kName)) return false;
      change.column = at_ - start_ + 1;
      return is_rule ? rule(change.rule) : text(change.rule.name);
    });
    if (!whole || at_ != end_) return false;
    if (seen != (kOp | kStage | (change.op == Op::Del ? kName : kRule))) return false;
    encode(match);
    return true;
  }

 private:
  // In the order of the fields in a match.
  enum Part : uint8_t { kSrcIp, kDstIp, kProtocol, kSrcPort, kDstPort, kParts };

  bool take(std::string_view wanted) {
    if (end_ - at_ < std::ssize(wanted)) return false;
#pragma GCC unroll 16
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (at_[i] != wanted[i]) return false;
    }
    at_ += wanted.size();
    return true;
  }
  void skip_blanks() {
    while (at_ != end_ && (*at_ == ' ' || *at_ == '\r')) ++at_;
  }
  bool punctuation(std::string_view mark) {
    skip_blanks();
    if (!take(mark)) return false;
    skip_blanks();
    return true;
  }

  // A key that has been seen is not taken again.
  bool key(std::string_view quoted, unsigned& seen, unsigned bit) {
    const char* const before = at_;
    if ((seen & bit) == 0 && take(quoted) && punctuation(":")) {
      seen |= bit;
      return true;
    }
    at_ = before;
    return false;
  }

  template <class Member>
  bool object(Member member) {
    if (!punctuation("{")) return false;
    do {
      if (!member()) return false;
    } while (punctuation(","));
    return punctuation("}");
  }

  // Visible ASCII without escapes.
  bool text(std::string_view& out) {
    if (!take("\"")) return false;
    const char* last = at_;
    while (last != end_ && *last > ' ' && *last < '\x7f' && *last != '"' && *last != '\\') ++last;
    out = {std::exchange(at_, last), last};
    return take("\"") && !out.empty() && out.size() <= weir::kMaxNameBytes;
  }

  // Decimal, without leading zeros.
  bool number(uint32_t most, uint32_t& out) {
    constexpr ptrdiff_t kMostDigits = 9;
    const char* const first = at_;
    const char* const limit = first + std::min(end_ - first, kMostDigits);
    const char* last = first;
    uint32_t value = 0;
    for (; last != limit && *last >= '0' && *last <= '9'; ++last) value = value * 10 + (*last - '0');
    at_ = last;
    out = value;
    return last != first && value <= most && (*first != '0' || last == first + 1);
  }

  bool operation(Op& out) {
    if (take("\"add\"")) {
      out = Op::Add;
    } else if (take("\"del\"")) {
      out = Op::Del;
    } else if (take("\"put\"")) {
      out = Op::Put;
    } else {
      out = Op::Replace;
      return take("\"replace\"");
    }
    return true;
  }

  bool rule(weir::client::Rule& out) {
    enum : uint8_t { kName = 1, kMatch = 2, kVerdict = 4, kPriority = 8 };
    unsigned seen = 0;
    const bool whole = object([&] {
      if (key("\"name\"", seen, kName)) return text(out.name);
      if (key("\"match\"", seen, kMatch)) return object([&] { return field(); });
      if (key("\"verdict\"", seen, kVerdict)) return verdict(out.verdict);
      return key("\"priority\"", seen, kPriority) && number(weir::kMaxPriority, out.priority);
    });
    return whole && (seen | kPriority) == (kName | kMatch | kVerdict | kPriority);
  }

  bool verdict(weir::client::Verdict& out) {
    using weir::client::Verdict;
    if (take("\"drop\"")) {
      out = Verdict::Drop;
    } else if (take("\"pass\"")) {
      out = Verdict::Pass;
    } else {
      out = Verdict::Tx;
      return take("\"tx\"");
    }
    return true;
  }

  bool field() {
    if (key("\"src_ip\"", parts_, 1U << kSrcIp)) return prefix(kSrcIp);
    if (key("\"dst_ip\"", parts_, 1U << kDstIp)) return prefix(kDstIp);
    if (key("\"ip_proto\"", parts_, 1U << kProtocol)) return protocol();
    if (key("\"src_port\"", parts_, 1U << kSrcPort)) return ports(kSrcPort);
    return key("\"dst_port\"", parts_, 1U << kDstPort) && ports(kDstPort);
  }

  bool prefix(Part part) {
    uint32_t address = 0;
    for (unsigned i = 0; i < 4; ++i) {
      uint32_t octet = 0;
      if (!(i == 0 ? take("\"") : take(".")) || !number(255, octet)) return false;
      address = address << 8 | octet;
    }
    uint32_t length = 32;
    if (take("/") && (!number(32, length) || length == 0)) return false;
    first_[part] = address;
    second_[part] = ~0U << (32 - length);
    return take("\"");
  }

  bool protocol() {
    const bool tcp = take("\"tcp\"") || take("6");
    first_[kProtocol] = second_[kProtocol] = tcp ? IPPROTO_TCP : IPPROTO_UDP;
    return tcp || take("\"udp\"") || take("17");
  }

  bool ports(Part part) {
    const bool quoted = take("\"");
    if (!number(UINT16_MAX, first_[part])) return false;
    second_[part] = first_[part];
    if (quoted && take("-") && !number(UINT16_MAX, second_[part])) return false;
    return !quoted || (take("\"") && first_[part] <= second_[part]);
  }

  void encode(weir::Bytes& match) const {
    constexpr Field kFields[kParts] = {Field::SrcIp, Field::DstIp, Field::IpProto, Field::SrcPort,
                                       Field::DstPort};
    match.clear();
    for (unsigned part = 0; part < kParts; ++part) {
      if ((parts_ >> part & 1) == 0) continue;
      const auto form = part <= kDstIp ? weir::Term::Form::Masked : weir::Term::Form::Range;
      weir::append_term(match, {kFields[part], form, false, first_[part], second_[part]});
    }
  }

  const char* const start_;
  const char* at_;
  const char* const end_;
  unsigned parts_ = 0;
  uint32_t first_[kParts] = {};
  uint32_t second_[kParts] = {};
};

}  // namespace

std::optional<PlainChange> read_plain_change(std::string_view line, weir::Bytes& match) {
  std::optional<PlainChange> change(std::in_place);
  if (PlainScanner(line).read(*change, match)) {
    change->rule.match = match;
  } else {
    change.reset();
  }
  return change;
}

}  // namespace weirctl
