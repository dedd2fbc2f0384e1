#pragma once

#include <span>
#include <vector>

#include "weir/packet/burst.h"
#include "weir/replay/capture.h"
#include "weir/replay/output_file.h"

namespace weir {

// A classic pcap file for each way that a frame can leave. Belongs to one thread.
class VerdictFiles {
 public:
  // drop.pcap, pass.pcap, tx.pcap, forward-PORT.pcap for each port, and route.pcap. The last is made only if
  // some frame goes by an unknown route.
  static std::vector<std::filesystem::path> paths(const std::filesystem::path& directory,
                                                  std::span<const std::string> ports);

  VerdictFiles(const std::filesystem::path& directory, std::span<const std::string> ports);

  // Aborted frames go with the dropped ones.
  void write(Verdict verdict, PortIndex out_port, const CapturedFrame& frame);
  void close();

 private:
  void open_next();

  std::vector<std::filesystem::path> paths_;
  std::vector<OutputFile> files_;
};

}  // namespace weir
