#include "weir/modules/sampling/pcapng_queue.h"

#include "weir/base/text.h"
#include "weir/config/rule_text.h"

namespace weir::control {
namespace {

constexpr uint32_t kSectionBlock = 0x0a0d0d0a;
constexpr uint32_t kInterfaceBlock = 1;
constexpr uint32_t kPacketBlock = 6;
constexpr uint32_t kCommentOption = 1;
constexpr uint32_t kInterfaceNameOption = 2;
constexpr uint32_t kApplicationOption = 4;
constexpr uint32_t kTimeResolutionOption = 9;

// Appends one block, which is complete once end() is called.
class BlockWriter {
 public:
  BlockWriter(Bytes& out, uint32_t type) : out_(out), start_(out.size()) { words({type, 0}); }

  BlockWriter& words(std::initializer_list<uint32_t> values) {
    out_.append(reinterpret_cast<const char*>(values.begin()), values.size() * sizeof(uint32_t));
    return *this;
  }
  BlockWriter& padded(ByteView bytes) {
    out_.append(bytes).append(-bytes.size() & 3, '\0');
    return *this;
  }
  BlockWriter& option(uint32_t code, ByteView value) {
    return words({static_cast<uint32_t>(value.size()) << 16 | code}).padded(value);
  }
  void end() {
    const auto size = static_cast<uint32_t>(out_.size() - start_ + 2 * sizeof(uint32_t));
    words({0, size});
    std::memcpy(&out_[start_ + sizeof(uint32_t)], &size, sizeof size);
  }

 private:
  Bytes& out_;
  const size_t start_;
};

}  // namespace

Bytes PcapngQueue::header() const {
  constexpr uint32_t kByteOrder = 0x1a2b3c4d;
  constexpr uint32_t kEthernet = 1;
  constexpr ByteView kNanoseconds = "\x09";
  Bytes out;
  BlockWriter(out, kSectionBlock)
      .words({kByteOrder, 1, ~0U, ~0U})
      .option(kApplicationOption, "weir " WEIR_VERSION)
      .end();
  for (const std::string& port : ports_) {
    BlockWriter(out, kInterfaceBlock)
        .words({kEthernet, kMaxSnapLength})
        .option(kInterfaceNameOption, port)
        .option(kTimeResolutionOption, kNanoseconds)
        .end();
  }
  return out;
}

void PcapngQueue::describe(const Sample& sample) {
  const auto add = [&](std::string_view key, std::string_view value) {
    comment_.append(" ").append(key).append("=").append(value);
  };
  comment_.assign("verdict=").append(kVerdictNames[static_cast<unsigned>(sample.verdict)]);
  if (sample.verdict == Verdict::Tx || sample.verdict == Verdict::Forward)
    add("port", yaml_scalar(ports_[sample.out_port]));
  if (!sample.decider.stage.empty()) {
    add("stage", yaml_scalar(sample.decider.stage));
    add("rule", yaml_scalar(sample.decider.name));
  } else if (sample.malformed != Malformed::No) {
    add("malformed", kMalformedNames[static_cast<unsigned>(sample.malformed)]);
  } else {
    add("by", "default");
  }
  if (sample.cause != DropCause::None) add("cause", kDropCauseNames[static_cast<unsigned>(sample.cause)]);
  if (!sample.via.stage.empty()) {
    add(sample.would.empty() ? "via_stage" : "monitor_stage", yaml_scalar(sample.via.stage));
    add(sample.would.empty() ? "via_rule" : "monitor_rule", yaml_scalar(sample.via.name));
  }
  if (!sample.would.empty()) add("would", sample.would);
  if (sample.would_cause != DropCause::None)
    add("would_cause", kDropCauseNames[static_cast<unsigned>(sample.would_cause)]);
  if (sample.in_kernel) add("tier", "xdp");
  add("one_in", std::to_string(sample.weight));
}

void PcapngQueue::take(const Sample& sample) {
  constexpr size_t kFraming = 64;
  describe(sample);
  // Running out of memory halfway would leave half a block.
  blocks_.reserve(blocks_.size() + sample.frame.size() + comment_.size() + kFraming);
  BlockWriter(blocks_, kPacketBlock)
      .words({sample.in_port, static_cast<uint32_t>(sample.unix_nanoseconds >> 32),
              static_cast<uint32_t>(sample.unix_nanoseconds), static_cast<uint32_t>(sample.frame.size()),
              sample.wire_length})
      .padded({reinterpret_cast<const char*>(sample.frame.data()), sample.frame.size()})
      .option(kCommentOption, comment_)
      .end();
  ++samples_;
}

}  // namespace weir::control
