// Which folders may include which, and what weirctl links.
#include <gmock/gmock.h>
#include <map>
#include <set>
#include <sstream>
#include "tests/support/paths.h"
#include "tests/support/process.h"

namespace weir::test {
namespace {

// For each folder of lib, the other folders that it includes, each with one file that does so.
using FolderIncludes = std::map<std::string, std::map<std::string, std::string>>;

FolderIncludes read_folder_includes() {
  constexpr std::string_view kInclude = "#include \"";
  const std::filesystem::path lib = source_path("lib");
  FolderIncludes folders;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(lib)) {
    if (!entry.is_regular_file()) continue;
    const std::filesystem::path file = entry.path().lexically_relative(lib);
    std::istringstream lines(read_file(entry.path()));
    for (std::string line; std::getline(lines, line);) {
      if (!line.starts_with(kInclude)) continue;
      const std::string named =
          line.substr(kInclude.size(), line.find('"', kInclude.size()) - kInclude.size());
      const std::filesystem::path header = named.starts_with("weir/")
                                               ? std::filesystem::path(named.substr(5))
                                               : (file.parent_path() / named).lexically_normal();
      if (header.parent_path() != file.parent_path())
        folders[file.parent_path()][header.parent_path()] = file;
    }
  }
  return folders;
}

// The files by which `from` leads to `to`; empty if it does not.
std::string chain_of_includes(const FolderIncludes& folders, const std::string& from, const std::string& to,
                              std::set<std::string>& seen) {
  if (!seen.insert(from).second || !folders.contains(from)) return "";
  for (const auto& [next, file] : folders.at(from)) {
    if (next == to) return file;
    const std::string rest = chain_of_includes(folders, next, to, seen);
    if (!rest.empty()) return std::string(file).append(" -> ").append(rest);
  }
  return "";
}

TEST(Layering, NoFolderLeadsBackToItself) {
  const FolderIncludes folders = read_folder_includes();
  EXPECT_GT(folders.size(), 30U);
  for (const auto& [folder, included] : folders) {
    std::set<std::string> seen;
    EXPECT_EQ(chain_of_includes(folders, folder, folder, seen), "") << folder;
  }
}

TEST(Layering, OnlyXdpAndTheImportersKnowAModule) {
  for (const auto& [folder, included] : read_folder_includes()) {
    if (folder.starts_with("modules") || folder.starts_with("xdp") || folder.starts_with("import/")) continue;
    for (const auto& [other, file] : included)
      EXPECT_FALSE(other.starts_with("modules")) << file << " includes " << other;
  }
}

TEST(Layering, WeirctlLoadsDpdkOnlyInItsEngine) {
  const Outcome plain = run({"ldd", build_path("bin/weirctl")});
  EXPECT_THAT(plain.out, testing::HasSubstr("libc.so"));
  EXPECT_THAT(plain.out, testing::Not(testing::HasSubstr("librte_")));
  EXPECT_THAT(run({"ldd", build_path("libexec/weir/weirctl-engine")}).out, testing::HasSubstr("librte_"));
}

TEST(Layering, WeirctlFindsItsEngineThroughALinkAndSaysIfItIsMissing) {
  const ScratchDirectory scratch;
  const std::string rules = scratch.write("rules.yaml", "ports: [{name: wan, iface: a}]\ndefault: drop\n");
  std::filesystem::create_symlink(build_path("bin/weirctl"), scratch.path("link"));
  EXPECT_THAT(run({scratch.path("link"), "explain", "--config", rules, "dst_port=1"}).out,
              testing::HasSubstr("verdict: drop"));

  std::filesystem::create_directory(scratch.path("bin"));
  std::filesystem::copy_file(build_path("bin/weirctl"), scratch.path("bin/weirctl"));
  const Outcome alone = run({scratch.path("bin/weirctl"), "explain", "--config", rules, "dst_port=1"});
  EXPECT_EQ(alone.status, 1);
  EXPECT_THAT(alone.err, testing::HasSubstr("libexec/weir/weirctl-engine: No such file"));
}

}  // namespace

}  // namespace weir::test
