#include "weir/control/applied_file.h"

#include "weir/base/regular_file.h"
#include "weir/config/yaml.h"
#include "weir/control/state/entry.h"

namespace weir::control {
namespace {

uint64_t hash_of_file(const std::filesystem::path& file) {
  try {
    return state::checksum(read_regular_file(file, kMaxYamlBytes));
  } catch (const InputError&) {
    return 0;
  }
}

}  // namespace

AppliedFile AppliedFile::of(const std::filesystem::path& file, std::string_view text,
                            const std::filesystem::path& start_file) {
  const uint64_t hash = hash_of_file(start_file);
  // From another folder, the same text may name other lists and objects.
  if (hash == state::checksum(text) && file.parent_path() == start_file.parent_path()) return {};
  return {file, std::make_shared<const std::string>(text), hash};
}

bool AppliedFile::lies_over(const std::filesystem::path& start_file) const {
  return start_file_hash != 0 && start_file_hash == hash_of_file(start_file);
}

Bytes AppliedFile::entry() const {
  state::EntryWriter entry(state::wall_time(), text->size());
  entry.applied_file(start_file_hash, file.native(), *text);
  return entry.take();
}

}  // namespace weir::control
