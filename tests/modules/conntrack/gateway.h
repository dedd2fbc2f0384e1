// A policy that tracks connections, and frames for it.
#pragma once

#include "tests/modules/rig/rig.h"
#include "weir/modules/conntrack/connections.h"
#include "weir/modules/conntrack/tracking.h"

namespace weir::test {

inline constexpr uint16_t kFin = 0x01, kSyn = 0x02, kRst = 0x04, kAck = 0x10;

inline Layer ip_packet(const std::string& src, const std::string& dst, const Layer& inner) {
  return src.find(':') == std::string::npos ? ipv4(inner, {.src = src, .dst = dst})
                                            : ipv6(inner, {.src = src, .dst = dst});
}

// Every segment has the sequence number 0, so an ACK of 1 completes a handshake.
inline Layer segment(uint16_t src_port, uint16_t dst_port, uint16_t flags, uint32_t acknowledged = 1) {
  Layer layer = tcp(src_port, dst_port, flags);
  layer.bytes.replace(8, 4, big_endian(acknowledged, 4));
  return layer;
}

struct Numbers {
  uint32_t sequence = 0;
  uint32_t acknowledged = 0;
  uint16_t window = 1000;
  size_t size = 0;
  Bytes options;  // a multiple of four bytes
};
inline Layer segment(uint16_t src_port, uint16_t dst_port, uint16_t flags, const Numbers& numbers) {
  Layer layer = tcp(src_port, dst_port, flags, numbers.options + Bytes(numbers.size, 'x'));
  layer.bytes.replace(4, 8, big_endian(numbers.sequence, 4) + big_endian(numbers.acknowledged, 4));
  layer.bytes[12] = static_cast<char>((5 + numbers.options.size() / 4) << 4);
  layer.bytes.replace(14, 2, big_endian(numbers.window, 2));
  return layer;
}
inline Bytes scale_option(uint8_t scale) { return from_hex("010303") + big_endian(scale, 1); }
inline Bytes sack_option(uint32_t first, uint32_t end) {
  return from_hex("0101050a") + big_endian(first, 4) + big_endian(end, 4);
}

class Gateway : public InForce {
 public:
  explicit Gateway(const std::string& body, unsigned workers = 1) : InForce(two_ports(body), workers) {}

  // Returns the ct_state that the packet ended with, or "drop". `out` is the frame as it left.
  std::string send(const Layer& packet) {
    feeder.add(ethernet(packet), nanoseconds);
    const Burst& burst = feeder.send();
    out.assign(reinterpret_cast<const char*>(burst.data[0]), burst.length[0]);
    verdict = burst.verdict[0];
    if (burst.verdict[0] == Verdict::Drop) return "drop";
    const std::string state =
        print_ct_flags(burst.key.word[kWordNotes][0], burst.key.word[kWordNotes][0] & 0x1f);
    return state.empty() ? "untracked" : state.substr(1);
  }
  std::string send(const std::string& src, const std::string& dst, const Layer& inner) {
    return send(ip_packet(src, dst, inner));
  }
  // Takes the settings of another rule file, and those of its rules that have the name `changing`.
  void reload(const std::string& body) {
    const Config next = two_ports(body);
    std::vector<Change> changes;
    for (size_t stage = 0; stage < next.rules.size(); ++stage) {
      for (const RuleSpec& rule : next.rules[stage]) {
        if (rule.name == "changing")
          changes.push_back({Change::Kind::Put, next.layout.stages[stage].name, rule});
      }
    }
    ASSERT_TRUE(policy.commit({.layout = &next.layout, .changes = changes}).empty());
  }
  // Of an IPv4 packet that has just left.
  uint16_t source_port() const { return load_be16(out.data() + 34); }
  conntrack::Connections& connections() const { return *policy.part<conntrack::Tracking>().connections(); }
  conntrack::Figures figures() const { return policy.part<conntrack::Tracking>().connections()->figures(); }

  Feeder feeder{policy};
  uint64_t nanoseconds = 0;
  Bytes out;
  Verdict verdict = Verdict::Drop;
};

// One stage of these rules, behind one that makes the policy track. The default is tx.
inline std::string tracking(const std::string& rules, const std::string& settings = "{size: 64}") {
  return "conntrack: " + settings + "\ndefault: tx\nstages:\n" +
         "- {name: look, rules: [{match: {ct_state: new}, verdict: next}]}\n- {name: s, rules: [" + rules +
         "]}\n";
}

}  // namespace weir::test
