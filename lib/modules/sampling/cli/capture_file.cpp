#include "weir/modules/sampling/cli/capture_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>

#include <cerrno>
#include <system_error>

#include "weir/base/error.h"

namespace weirctl {
namespace {

struct WholeBlocks {
  size_t bytes = 0;
  uint64_t count = 0;
};

WholeBlocks blocks_within(weir::ByteView blocks, uint64_t most_bytes, uint64_t most_blocks) {
  constexpr size_t kSmallestBlock = 12;
  WholeBlocks whole;
  for (; whole.count < most_blocks && whole.bytes < blocks.size(); ++whole.count) {
    const size_t left = blocks.size() - whole.bytes;
    const size_t size = left < kSmallestBlock ? 0 : weir::load_unaligned<uint32_t>(&blocks[whole.bytes + 4]);
    if (size < kSmallestBlock || size > left) throw weir::Error("the daemon's samples are damaged");
    if (whole.bytes + size > most_bytes) break;
    whole.bytes += size;
  }
  return whole;
}

}  // namespace

CaptureFile::CaptureFile(const std::string& path, Limits limits, weir::ByteView header)
    : name_(path == "-" ? "the output" : path), limits_(limits) {
  if (header.size() > limits.bytes)
    throw weir::InputError(fmt::format("--max-size: the file's header alone takes {} bytes", header.size()));
  file_ = weir::UniqueFd(path == "-" ? dup(STDOUT_FILENO)
                                     : open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!file_) {
    const int cause = errno;
    throw weir::InputError(fmt::format("cannot write {}: {}", name_, std::generic_category().message(cause)));
  }
  bytes_ = write_bytes(header);
}

size_t CaptureFile::write_bytes(weir::ByteView bytes) {
  size_t done = 0;
  while (done < bytes.size() && end_ == End::NotYet) {
    // A write that a signal cuts short reports no error, so the wait is in poll, which does.
    constexpr size_t kPipeRoom = 4096;
    const bool is_pipe = lseek(file_.get(), 0, SEEK_CUR) < 0;
    pollfd output{.fd = file_.get(), .events = POLLOUT};
    const size_t size = is_pipe ? std::min(bytes.size() - done, kPipeRoom) : bytes.size() - done;
    const ssize_t wrote = is_pipe && poll(&output, 1, -1) < 0 ? -1 : ::write(file_.get(), &bytes[done], size);
    const int cause = errno;
    if (wrote >= 0) {
      done += wrote;
    } else if (cause == EPIPE || cause == EINTR) {
      end_ = cause == EPIPE ? End::ReaderLeft : End::Interrupted;
    } else {
      end_ = End::Failure;
      failure_ = fmt::format("cannot write {}: {}", name_, std::generic_category().message(cause));
    }
  }
  return done;
}

void CaptureFile::write(weir::ByteView blocks) {
  if (end_ == End::Count || end_ == End::Size) return;
  const WholeBlocks allowed = blocks_within(blocks, limits_.bytes - bytes_, limits_.packets - packets_);
  const size_t done = write_bytes(blocks.substr(0, allowed.bytes));
  const WholeBlocks written = blocks_within(blocks, done, UINT64_MAX);
  bytes_ += written.bytes;
  packets_ += written.count;
  unwritten_ += allowed.count - written.count;
  if (done != written.bytes && end_ == End::Failure) {
    const off_t last_whole = lseek(file_.get(), 0, SEEK_CUR) - static_cast<off_t>(done - written.bytes);
    if (ftruncate(file_.get(), last_whole) != 0) failure_ += "; its last packet is cut off";
  }
  if (end_ != End::NotYet) return;
  if (packets_ == limits_.packets) {
    end_ = End::Count;
  } else if (allowed.bytes < blocks.size()) {
    end_ = End::Size;
  }
}

void CaptureFile::wait(int milliseconds) {
  pollfd output{.fd = file_.get(), .events = 0};
  if (end_ == End::NotYet && poll(&output, 1, milliseconds) > 0) end_ = End::ReaderLeft;
}

}  // namespace weirctl
