#pragma once

#include <cstdint>
#include <string>

#include "weir/base/bytes.h"
#include "weir/base/unique_fd.h"

namespace weirctl {

// Where a capture goes: a file, or stdout for "-". A file always ends behind a whole pcapng block.
class CaptureFile {
 public:
  struct Limits {
    uint64_t bytes = UINT64_MAX;
    uint64_t packets = UINT64_MAX;
  };
  enum class End : uint8_t { NotYet, Count, Size, ReaderLeft, Interrupted, Failure };

  // Throws InputError if the file cannot be made.
  CaptureFile(const std::string& path, Limits limits, weir::ByteView header);

  // Writes as many of the packet blocks as the limits allow.
  void write(weir::ByteView blocks);

  // Sleeps, but notices if the reader of a pipe leaves.
  void wait(int milliseconds);

  End end() const { return end_; }
  const std::string& failure() const { return failure_; }
  uint64_t packets() const { return packets_; }
  uint64_t unwritten() const { return unwritten_; }  // packets that were within the limits

 private:
  size_t write_bytes(weir::ByteView bytes);

  const std::string name_;
  const Limits limits_;
  weir::UniqueFd file_;
  uint64_t bytes_ = 0;
  uint64_t packets_ = 0;
  uint64_t unwritten_ = 0;
  End end_ = End::NotYet;
  std::string failure_;
};

}  // namespace weirctl
