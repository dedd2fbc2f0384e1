#pragma once

#include <deque>

#include "weir/base/json.h"
#include "weir/replay/output_file.h"
#include "weir/replay/replayed_packet.h"

namespace weir {

// The file of `--trace`: a JSON line for each packet, in the capture's order, which held packets leave.
class TraceFile {
 public:
  TraceFile(const std::filesystem::path& path, const Policy& policy) : file_(path), policy_(policy) {}

  void write(const ReplayedPacket& packet);
  void close() { file_.close(); }

 private:
  void write_fields(JsonWriter& json, const ReplayedPacket& packet) const;
  void write_rehearsal(JsonWriter& json, const Rehearsal& rehearsal) const;

  OutputFile file_;
  const Policy& policy_;
  uint64_t next_ = 1;
  std::deque<std::string> waiting_;
};

}  // namespace weir
