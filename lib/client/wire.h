// The control socket's format, shared by the client and the server. See docs/reference/protocol.md. Every
// number here is promised for ever: add new ones, and never reuse one. This header is not installed.
#pragma once

#include <sys/un.h>

#include <bit>
#include <cstdint>
#include <filesystem>

#include "weir/base/bytes.h"

namespace weir::wire {

static_assert(std::endian::native == std::endian::little, "numbers are copied as they lie in memory");

inline constexpr uint8_t kMagic = 'W';
inline constexpr uint8_t kVersion = 1;

enum class Type : uint8_t { Batch = 1, Command = 2, Reply = 3 };

inline constexpr uint8_t kMore = 1;     // the message goes on in the next frame
inline constexpr uint8_t kDryRun = 2;   // on any frame of a batch
inline constexpr uint8_t kClosing = 4;  // on the last frame of a reply: the daemon hangs up after it

// A message is one or more frames. A frame is this header and `size` bytes of whole records.
struct FrameHeader {
  uint8_t magic = kMagic;
  uint8_t version = kVersion;
  Type type = Type::Batch;
  uint8_t flags = 0;
  uint32_t size = 0;
};
static_assert(sizeof(FrameHeader) == 8);

inline constexpr size_t kMaxFrameBytes = size_t{8} << 20;
// Writers start a new frame past this size, so that readers get by with small buffers.
inline constexpr size_t kUsualFrameBytes = size_t{96} << 10;

// A record is a tag, a size of three bytes, and that many bytes.
enum class Tag : uint8_t {
  // The changes of a batch.
  Add = 1,
  Replace = 2,
  Put = 3,
  Delete = 4,
  DeleteIfExists = 5,
  AddText = 6,
  ReplaceText = 7,
  PutText = 8,
  // Settings for the changes that follow in the same frame.
  Stage = 32,
  Treatment = 33,
  Ttl = 34,
  Directory = 35,
  // A command.
  Command = 64,
  Argument = 65,
  // A reply.
  Done = 96,
  ChangeError = 97,
  Output = 98,
  Note = 99,
  Saves = 100,
};
inline constexpr size_t kRecordHeaderBytes = 4;

constexpr bool is_change(Tag tag) { return tag >= Tag::Add && tag <= Tag::PutText; }

enum class Status : uint8_t { Ok = 0, Failed = 1, BadInput = 2 };

inline constexpr size_t kMaxShortText = 255;

// Each writes at `out` and returns the end of what it wrote.
template <class Number>
char* put(char* out, Number value) {
  std::memcpy(out, &value, sizeof value);
  return out + sizeof value;
}
inline char* put_bytes(char* out, ByteView bytes) { return out + bytes.copy(out, bytes.size()); }
inline char* put_short_text(char* out, std::string_view text) {
  return put_bytes(put(out, static_cast<uint8_t>(text.size())), text);
}
inline char* put_record_header(char* out, Tag tag, size_t size) {
  return put(out, static_cast<uint32_t>(size << 8 | static_cast<uint8_t>(tag)));
}

[[noreturn]] void throw_cut_off();

struct Record {
  Tag tag;
  ByteView body;
};

// Reads bytes that need not be trusted. Throws InputError if they run out.
class Reader {
 public:
  explicit Reader(ByteView bytes) : rest_(bytes) {}

  bool empty() const { return rest_.empty(); }
  ByteView rest() const { return rest_; }

  ByteView bytes(size_t size) {
    if (rest_.size() < size) throw_cut_off();
    const ByteView taken(rest_.data(), size);
    rest_.remove_prefix(size);
    return taken;
  }
  template <class Number>
  Number number() {
    return load_unaligned<Number>(bytes(sizeof(Number)).data());
  }
  std::string_view short_text() { return bytes(number<uint8_t>()); }
  Record record() {
    const auto header = number<uint32_t>();
    return {static_cast<Tag>(header & 0xff), bytes(header >> 8)};
  }

 private:
  ByteView rest_;
};

// Appends one message to `out`, which is complete after each call.
class MessageWriter {
 public:
  MessageWriter(Bytes& out, Type type) : out_(out), type_(type) {}

  // One record whose body is `head` and then `tail`.
  void record(Tag tag, ByteView head, ByteView tail = {});
  // As many records as `tail` needs, each beginning with `head`.
  void pieces(Tag tag, ByteView head, ByteView tail);

 private:
  Bytes& out_;
  Type type_;
  size_t frame_ = Bytes::npos;  // where the last frame starts
};

// Throws InputError unless the header is of this version, and of a size that may be read.
void require_readable(const FrameHeader& header);

// Throws InputError if the path is too long for a socket.
sockaddr_un socket_address(const std::filesystem::path& path);

}  // namespace weir::wire
