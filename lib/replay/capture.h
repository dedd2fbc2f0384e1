// Reads pcap and pcapng files. libpcap's reader will not do: it refuses frames over 256 KiB, and pcapng files
// whose interfaces differ in link type or snap length, as merged captures do.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "weir/base/bytes.h"
#include "weir/input/input_file.h"

namespace weir {

inline constexpr size_t kMaxCapturedBytes = size_t{16} << 20;  // of one frame

struct CapturedFrame {
  Bytes bytes;               // always Ethernet: other link types get a made-up header
  uint32_t wire_length = 0;  // never less than the size of `bytes`
  uint64_t seconds = 0;
  uint32_t nanoseconds = 0;
};

// Throws InputError, naming the file, if it is no capture, is damaged or cut off, or has a link type that
// weir cannot read. Belongs to one thread.
class CaptureReader {
 public:
  explicit CaptureReader(const std::filesystem::path& file);

  // False at the end.
  bool next(CapturedFrame& frame);

  // From 0 to 1. Always 0 for a pipe.
  double progress() const { return input_.progress(); }

 private:
  struct Interface {
    uint32_t link_type = 0;
    uint32_t snap_length = 0;
    uint64_t ticks_per_second = 1'000'000;
    uint64_t offset_seconds = 0;
  };

  void read_file_header();
  bool next_record(CapturedFrame& frame);
  bool next_block(CapturedFrame& frame);
  void read_section_header();
  void read_block_body(uint32_t size, size_t already_read);
  void add_interface();
  void take_packet_block(uint32_t type, CapturedFrame& frame) const;
  static void finish_frame(const Interface& interface, uint64_t ticks, CapturedFrame& frame);

  // False if the file ends just here.
  bool read_or_end(void* into, size_t size);
  void read_exactly(void* into, size_t size);
  template <class T>
  T number(ByteView bytes, size_t at) const;

  std::string name_;
  InputFile input_;
  bool pcapng_ = false;
  bool big_endian_ = false;
  std::vector<Interface> interfaces_;
  Bytes block_;
  uint64_t frames_ = 0;
};

}  // namespace weir
