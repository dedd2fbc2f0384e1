#include "weir/client/wire.h"

#include <fmt/core.h>
#include <sys/socket.h>

#include <cstddef>

#include "weir/base/error.h"

namespace weir::wire {

void throw_cut_off() { throw InputError("a record of the message is cut off"); }

void MessageWriter::record(Tag tag, ByteView head, ByteView tail) {
  const bool first = frame_ == Bytes::npos;
  if (first || out_.size() - frame_ > kUsualFrameBytes) {
    if (!first) out_[frame_ + offsetof(FrameHeader, flags)] = kMore;
    frame_ = out_.size();
    out_.resize(frame_ + sizeof(FrameHeader));
  }
  char header[kRecordHeaderBytes];
  put_record_header(header, tag, head.size() + tail.size());
  out_.append(header, sizeof header).append(head).append(tail);
  const auto size = static_cast<uint32_t>(out_.size() - frame_ - sizeof(FrameHeader));
  put(&out_[frame_], FrameHeader{.type = type_, .size = size});
}

void MessageWriter::pieces(Tag tag, ByteView head, ByteView tail) {
  do {
    const ByteView piece = tail.substr(0, kUsualFrameBytes);
    record(tag, head, piece);
    tail.remove_prefix(piece.size());
  } while (!tail.empty());
}

void require_readable(const FrameHeader& header) {
  if (header.magic != kMagic) throw InputError("this is not a message of weir's control protocol");
  if (header.version != kVersion) {
    throw InputError(
        fmt::format("the message is of protocol version {}; expected version {}", header.version, kVersion));
  }
  if (header.size > kMaxFrameBytes) {
    throw InputError(
        fmt::format("a frame of the message has {} bytes; the limit is {}", header.size, kMaxFrameBytes));
  }
}

sockaddr_un socket_address(const std::filesystem::path& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::string& name = path.native();
  if (name.empty() || name.size() >= sizeof address.sun_path) {
    throw InputError(fmt::format("the control socket's path '{}' has {} bytes; it must have 1 to {}", name,
                                 name.size(), sizeof address.sun_path - 1));
  }
  name.copy(address.sun_path, name.size());
  return address;
}

}  // namespace weir::wire
