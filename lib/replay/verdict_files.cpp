#include "weir/replay/verdict_files.h"

#include <fmt/core.h>

#include "weir/base/error.h"
#include "weir/replay/link_layer.h"

namespace weir {
namespace {

// A port's name may hold slashes, or be too long for a file's. Different names stay different.
std::string file_name_part(std::string_view port, size_t index) {
  constexpr size_t kLongest = 200;
  std::string part;
  for (const char c : port) {
    const bool starts_character = (c & 0xc0) != 0x80;
    if (part.size() >= kLongest && starts_character) return fmt::format("{}%-{}", part, index + 1);
    part += c == '/' || c == '%' || c == '\\' ? fmt::format("%{:02X}", c) : std::string(1, c);
  }
  return part;
}

void write_words(OutputFile& file, std::initializer_list<uint32_t> words) {
  file.write({reinterpret_cast<const char*>(words.begin()), words.size() * sizeof(uint32_t)});
}

}  // namespace

std::vector<std::filesystem::path> VerdictFiles::paths(const std::filesystem::path& directory,
                                                       std::span<const std::string> ports) {
  // In the order of Verdict.
  std::vector<std::filesystem::path> files = {directory / "drop.pcap", directory / "pass.pcap",
                                              directory / "tx.pcap"};
  for (size_t port = 0; port < ports.size(); ++port) {
    files.push_back(directory / fmt::format("forward-{}.pcap", file_name_part(ports[port], port)));
  }
  files.push_back(directory / "route.pcap");
  return files;
}

VerdictFiles::VerdictFiles(const std::filesystem::path& directory, std::span<const std::string> ports)
    : paths_(paths(directory, ports)) {
  std::error_code error;
  std::filesystem::create_directories(directory, error);
  if (error)
    throw Error(fmt::format("cannot make the directory {}: {}", directory.string(), error.message()));
  while (files_.size() + 1 < paths_.size()) open_next();
  std::filesystem::remove(paths_.back(), error);  // an earlier replay's
}

void VerdictFiles::open_next() {
  constexpr uint32_t kMagic = 0xa1b2c3d4;
  constexpr uint32_t kVersion = 2 | 4 << 16;
  constexpr uint32_t kSnapLength = 262144;
  write_words(files_.emplace_back(paths_[files_.size()]),
              {kMagic, kVersion, 0, 0, kSnapLength, kLinkEthernet});
}

void VerdictFiles::write(Verdict verdict, PortIndex out_port, const CapturedFrame& frame) {
  if (verdict == Verdict::Aborted) verdict = Verdict::Drop;
  const size_t place = std::min(static_cast<size_t>(verdict) + (verdict == Verdict::Forward ? out_port : 0),
                                paths_.size() - 1);
  if (place == files_.size()) open_next();
  OutputFile& file = files_[place];
  write_words(file, {static_cast<uint32_t>(frame.seconds), frame.nanoseconds / 1000,
                     static_cast<uint32_t>(frame.bytes.size()), frame.wire_length});
  file.write(frame.bytes);
}

void VerdictFiles::close() {
  for (OutputFile& file : files_) file.close();
}

}  // namespace weir
