#include "weir/replay/capture.h"

#include <fmt/core.h>

#include <algorithm>

#include "weir/base/error.h"
#include "weir/replay/link_layer.h"

namespace weir {
namespace {

constexpr uint32_t kMicrosecondMagic = 0xa1b2c3d4;
constexpr uint32_t kNanosecondMagic = 0xa1b23c4d;
constexpr uint32_t kByteOrderMagic = 0x1a2b3c4d;

constexpr uint32_t kSectionBlock = 0x0a0d0d0a;
constexpr uint32_t kInterfaceBlock = 1;
constexpr uint32_t kOldPacketBlock = 2;
constexpr uint32_t kSimplePacketBlock = 3;
constexpr uint32_t kPacketBlock = 6;
constexpr size_t kMaxBlockBytes = 2 * kMaxCapturedBytes;
constexpr size_t kMaxInterfaces = 65536;
constexpr uint64_t kNanosecondsPerSecond = 1'000'000'000;

[[noreturn]] void refuse_damage(std::string_view what) {
  throw InputError(fmt::format("the capture is damaged: {}", what));
}

void require_frame_size(uint32_t size) {
  if (size <= kMaxCapturedBytes) return;
  refuse_damage(
      fmt::format("a frame claims {} bytes, and the limit is {} MiB", size, kMaxCapturedBytes >> 20));
}

// A power of ten, or of two if the top bit is set.
uint64_t ticks_of_resolution(uint8_t resolution) {
  const uint64_t base = (resolution & 0x80) != 0 ? 2 : 10;
  uint64_t ticks = 1;
  for (unsigned i = 0; i < (resolution & 0x7fU); ++i) {
    if (__builtin_mul_overflow(ticks, base, &ticks)) refuse_damage("an interface has an impossible clock");
  }
  return ticks;
}

InputFile open_capture(const std::filesystem::path& file) {
  try {
    return InputFile(file);
  } catch (const InputError& error) {
    throw error.in_file(file.string());
  }
}

}  // namespace

CaptureReader::CaptureReader(const std::filesystem::path& file)
    : name_(file.string()), input_(open_capture(file)) {
  try {
    read_file_header();
  } catch (const InputError& error) {
    throw error.in_file(name_);
  }
}

bool CaptureReader::next(CapturedFrame& frame) {
  try {
    if (!(pcapng_ ? next_block(frame) : next_record(frame))) return false;
  } catch (const InputError& error) {
    throw InputError(
        fmt::format("{}: after {} packet{}, {}", name_, frames_, frames_ == 1 ? "" : "s", error.what()));
  }
  ++frames_;
  return true;
}

template <class T>
T CaptureReader::number(ByteView bytes, size_t at) const {
  if (at + sizeof(T) > bytes.size()) refuse_damage("a block is too short for its kind");
  char digits[sizeof(T)] = {};
  bytes.copy(digits, sizeof digits, at);
  if (big_endian_) std::reverse(std::begin(digits), std::end(digits));
  return load_unaligned<T>(digits);
}

bool CaptureReader::read_or_end(void* into, size_t size) {
  const size_t got = input_.read(into, size);
  if (got != 0 && got != size) throw InputError("the capture is cut off");
  return got == size;
}

void CaptureReader::read_exactly(void* into, size_t size) {
  if (!read_or_end(into, size)) throw InputError("the capture is cut off");
}

void CaptureReader::read_file_header() {
  char header[24] = {};
  if (input_.read(header, 4) == 0) throw InputError("the file is empty; expected a pcap or pcapng capture");
  pcapng_ = load_be32(header) == kSectionBlock;
  if (pcapng_) return read_section_header();

  const ByteView bytes(header, sizeof header);
  big_endian_ = load_be32(header) == kMicrosecondMagic || load_be32(header) == kNanosecondMagic;
  const auto magic = number<uint32_t>(bytes, 0);
  if (magic != kMicrosecondMagic && magic != kNanosecondMagic)
    throw InputError("this is not a pcap or pcapng capture");
  read_exactly(header + 4, sizeof header - 4);
  Interface interface {
    .link_type = number<uint32_t>(bytes, 20) & 0xffff
  };
  if (magic == kNanosecondMagic) interface.ticks_per_second = kNanosecondsPerSecond;
  require_known_link_type(interface.link_type);
  interfaces_.push_back(interface);
}

bool CaptureReader::next_record(CapturedFrame& frame) {
  char header[16];
  if (!read_or_end(header, sizeof header)) return false;
  const ByteView bytes(header, sizeof header);
  const auto size = number<uint32_t>(bytes, 8);
  require_frame_size(size);
  frame.bytes.resize(size);
  read_exactly(frame.bytes.data(), size);
  frame.wire_length = number<uint32_t>(bytes, 12);
  const Interface& interface = interfaces_[0];
  finish_frame(interface,
               number<uint32_t>(bytes, 0) * interface.ticks_per_second + number<uint32_t>(bytes, 4), frame);
  return true;
}

bool CaptureReader::next_block(CapturedFrame& frame) {
  char word[4] = {};
  const ByteView bytes(word, sizeof word);
  while (read_or_end(word, sizeof word)) {
    const auto type = number<uint32_t>(bytes, 0);
    if (type == kSectionBlock) {
      read_section_header();
      continue;
    }
    read_exactly(word, sizeof word);
    read_block_body(number<uint32_t>(bytes, 0), 8);
    if (type == kInterfaceBlock) add_interface();
    if (type == kPacketBlock || type == kSimplePacketBlock || type == kOldPacketBlock) {
      take_packet_block(type, frame);
      return true;
    }
  }
  return false;
}

// Starts behind the block's type, which reads the same in either byte order.
void CaptureReader::read_section_header() {
  char header[8];
  read_exactly(header, sizeof header);
  const ByteView bytes(header, sizeof header);
  big_endian_ = load_be32(header + 4) == kByteOrderMagic;
  if (number<uint32_t>(bytes, 4) != kByteOrderMagic) refuse_damage("a section has no byte-order mark");
  read_block_body(number<uint32_t>(bytes, 0), 12);
  if (const auto major = number<uint16_t>(block_, 0); major != 1) {
    throw InputError(fmt::format("the capture is in version {} of pcapng, and weir reads version 1", major));
  }
  interfaces_.clear();
}

// Leaves the rest of the block in block_, without the copy of its size that ends it.
void CaptureReader::read_block_body(uint32_t size, size_t already_read) {
  if (size < already_read + 4 || size % 4 != 0 || size > kMaxBlockBytes)
    refuse_damage(fmt::format("a block claims {} bytes", size));
  block_.resize(size - already_read);
  read_exactly(block_.data(), block_.size());
  if (number<uint32_t>(block_, block_.size() - 4) != size)
    refuse_damage("a block does not end with its size");
  block_.resize(block_.size() - 4);
}

void CaptureReader::add_interface() {
  constexpr uint16_t kResolutionOption = 9;
  constexpr uint16_t kOffsetOption = 14;
  if (interfaces_.size() == kMaxInterfaces)
    refuse_damage(fmt::format("it has over {} interfaces", kMaxInterfaces));
  Interface interface {
    .link_type = number<uint16_t>(block_, 0), .snap_length = number<uint32_t>(block_, 4)
  };
  for (size_t at = 8; at < block_.size(); at += 4 + (number<uint16_t>(block_, at + 2) + 3) / 4 * 4) {
    const auto option = number<uint16_t>(block_, at);
    if (option == kResolutionOption)
      interface.ticks_per_second = ticks_of_resolution(number<uint8_t>(block_, at + 4));
    if (option == kOffsetOption) interface.offset_seconds = number<uint64_t>(block_, at + 4);
  }
  interfaces_.push_back(interface);
}

void CaptureReader::take_packet_block(uint32_t type, CapturedFrame& frame) const {
  const bool simple = type == kSimplePacketBlock;
  const uint32_t index = simple                 ? 0
                         : type == kPacketBlock ? number<uint32_t>(block_, 0)
                                                : number<uint16_t>(block_, 0);
  if (index >= interfaces_.size())
    refuse_damage("a packet comes from an interface that it does not describe");
  const Interface& interface = interfaces_[index];
  require_known_link_type(interface.link_type);

  const size_t start = simple ? 4 : 20;
  frame.wire_length = number<uint32_t>(block_, start - 4);
  uint32_t size = simple ? frame.wire_length : number<uint32_t>(block_, 12);
  if (simple && interface.snap_length != 0) size = std::min(size, interface.snap_length);
  require_frame_size(size);
  if (size > block_.size() - start) refuse_damage("a frame is longer than its block");
  frame.bytes.assign(block_, start, size);
  finish_frame(interface,
               simple ? 0 : uint64_t{number<uint32_t>(block_, 4)} << 32 | number<uint32_t>(block_, 8), frame);
}

void CaptureReader::finish_frame(const Interface& interface, uint64_t ticks, CapturedFrame& frame) {
  __extension__ using Wide = unsigned __int128;
  frame.seconds = ticks / interface.ticks_per_second + interface.offset_seconds;
  frame.nanoseconds = static_cast<uint32_t>(Wide{ticks % interface.ticks_per_second} * kNanosecondsPerSecond /
                                            interface.ticks_per_second);
  uint64_t missing = frame.wire_length - std::min<uint64_t>(frame.wire_length, frame.bytes.size());
  convert_to_ethernet(interface.link_type, frame.bytes, missing);
  frame.wire_length = static_cast<uint32_t>(std::min<uint64_t>(frame.bytes.size() + missing, UINT32_MAX));
}

}  // namespace weir
