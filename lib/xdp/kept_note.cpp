#include "weir/xdp/kept_note.h"

#include <fmt/core.h>

#include <fstream>
#include <iomanip>

#include "weir/netdev/run_files.h"

namespace weir {
namespace {

constexpr std::string_view kNoteHeading = "weir kept program 1";

}  // namespace

std::string KeptNote::own_service() {
  std::ifstream groups("/proc/self/cgroup");
  std::string all;
  for (std::string line; std::getline(groups, line);) all += line + ' ';
  return all;
}

std::vector<KeptNote> read_kept_notes() {
  std::vector<KeptNote> notes;
  for (const std::filesystem::path& path : all_note_files()) {
    std::ifstream file(path);
    std::string heading;
    KeptNote note;
    if (std::getline(file, heading) && heading == kNoteHeading &&
        file >> note.name >> note.index >> note.generic >> note.held >> std::ws) {
      std::getline(file, note.service);
      file >> std::quoted(note.control);
      notes.push_back(std::move(note));
    }
  }
  return notes;
}

void write_kept_note(const KeptNote& note) {
  remove_kept_note(note.index);  // the interface may have had another name
  std::ofstream(note_file(note.name)) << fmt::format("{}\n{} {} {:d} {:d}\n{}\n", kNoteHeading, note.name,
                                                     note.index, note.generic, note.held, note.service)
                                      << std::quoted(note.control) << '\n';
}

void remove_kept_note(unsigned interface_index) {
  std::error_code harmless;
  for (const KeptNote& note : read_kept_notes()) {
    if (note.index == interface_index) std::filesystem::remove(note_file(note.name), harmless);
  }
}

}  // namespace weir
