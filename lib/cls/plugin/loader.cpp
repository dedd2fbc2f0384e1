#include "weir/cls/plugin/loader.h"

#include <dlfcn.h>
#include <elf.h>
#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <list>
#include <mutex>

#include "weir/base/regular_file.h"
#include "weir/base/text.h"
#include "weir/base/unique_fd.h"
#include "weir/cls/plugin/plugin_type.h"

namespace weir {
namespace {

constexpr size_t kMaxPluginBytes = size_t{256} << 20;
constexpr size_t kMostPluginsLoaded = 256;

// The dynamic loader maps what the headers promise, and dies of SIGBUS if the file is shorter.
void require_whole_library(ByteView content) {
  if (content.size() < sizeof(Elf64_Ehdr) || !content.starts_with(ELFMAG) ||
      load_unaligned<Elf64_Ehdr>(content.data()).e_type != ET_DYN) {
    throw InputError("is not a shared object");
  }
  const auto require_within = [&](uint64_t offset, uint64_t size) {
    if (offset > content.size() || size > content.size() - offset) throw InputError("is cut off");
  };
  const auto header = load_unaligned<Elf64_Ehdr>(content.data());
  require_within(header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr));
  for (size_t i = 0; i < header.e_phnum; ++i) {
    const auto segment = load_unaligned<Elf64_Phdr>(content.data() + header.e_phoff + i * sizeof(Elf64_Phdr));
    require_within(segment.p_offset, segment.p_filesz);
  }
}

// One content of one file. It is loaded from a copy in memory: the dynamic loader would not read a file again
// under a name that it knows, and overwriting a mapped file would crash the daemon.
class LoadedPlugin {
 public:
  LoadedPlugin(std::string file, Bytes content) : file_(std::move(file)), content_(std::move(content)) {}

  bool is(std::string_view file, ByteView content) const { return file_ == file && content_ == content; }

  const StageType& type() {
    if (type_) return *type_;
    if (library_ == nullptr) open();
    const auto* const entry = static_cast<const weir_plugin*>(::dlsym(library_, "weir_plugin_entry"));
    if (entry == nullptr) throw InputError("does not define weir_plugin_entry; see <weir/sdk/plugin.h>");
    type_ = make_plugin_type(*entry, file_);
    return *type_;
  }

 private:
  void open() {
    copy_ = UniqueFd(::memfd_create("weir-plugin", MFD_CLOEXEC));
    if (!copy_ ||
        ::write(copy_.get(), content_.data(), content_.size()) != static_cast<ssize_t>(content_.size()))
      throw_errno("copying the plug-in " + file_);
    const std::string name = fmt::format("/proc/self/fd/{}", copy_.get());
    library_ = ::dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library_ != nullptr) return;
    std::string_view reason = ::dlerror();
    if (reason.starts_with(name + ": ")) reason.remove_prefix(name.size() + 2);
    throw InputError(fmt::format("cannot be loaded: {}", reason));
  }

  std::string file_;
  Bytes content_;
  UniqueFd copy_;  // stays open, so that no later copy gets its name
  void* library_ = nullptr;
  std::unique_ptr<StageType> type_;
};

const StageType& find_or_load(const std::string& file) {
  static std::mutex mutex;
  static auto& loaded = *new std::list<LoadedPlugin>;  // never destroyed: any static Policy may use them
  Bytes content = read_regular_file(file, kMaxPluginBytes);
  require_whole_library(content);

  const std::lock_guard lock(mutex);
  for (LoadedPlugin& plugin : loaded) {
    if (plugin.is(file, content)) return plugin.type();
  }
  if (loaded.size() == kMostPluginsLoaded)
    throw InputError(
        fmt::format("needs a restart: weir has loaded {} plug-ins or versions of them", kMostPluginsLoaded));
  return loaded.emplace_back(file, std::move(content)).type();
}

}  // namespace

const StageType& load_plugin(const std::filesystem::path& file) {
  try {
    return find_or_load(file);
  } catch (const InputError& error) {
    throw InputError(fmt::format("the plug-in {} {}", yaml_quoted(file.native()), error.what()));
  }
}

}  // namespace weir
