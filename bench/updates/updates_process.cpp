#include "bench/updates/updates_process.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <sstream>

#include "weir/base/error.h"

namespace weir::bench {
namespace {

UniqueFd file_in_memory(std::string_view content) {
  UniqueFd file(memfd_create("weir-bench", MFD_CLOEXEC));
  if (!file) throw_errno("making a file in memory");
  for (size_t done = 0; done < content.size();) {
    const ssize_t written =
        pwrite(file.get(), content.data() + done, content.size() - done, static_cast<off_t>(done));
    if (written < 0) throw_errno("writing a file in memory");
    done += written;
  }
  return file;
}

std::vector<char*> null_ended_list(const std::vector<std::string>& words) {
  std::vector<char*> list(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) list[i] = const_cast<char*>(words[i].c_str());
  return list;
}

}  // namespace

TemporaryDirectory::TemporaryDirectory() {
  std::string pattern = std::filesystem::temp_directory_path() / "weir-bench-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw_errno("making " + pattern);
  root_ = pattern;
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(root_, ignored);
}

Child::Child(const std::vector<std::string>& command, std::string_view input,
             std::vector<std::string> environment)
    : name_(command.front()), output_(file_in_memory({})) {
  const std::string program = find_program(name_);
  if (program.empty()) throw Error(name_ + " is not installed");
  for (char** entry = environ; *entry != nullptr; ++entry) environment.emplace_back(*entry);
  const std::vector<char*> arguments = null_ended_list(command);
  const std::vector<char*> variables = null_ended_list(environment);
  const UniqueFd input_file = file_in_memory(input);

  started_ = std::chrono::steady_clock::now();
  pid_ = fork();
  if (pid_ < 0) throw_errno("starting " + name_);
  if (pid_ != 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(input_file.get(), STDIN_FILENO);
  dup2(output_.get(), STDOUT_FILENO);
  dup2(output_.get(), STDERR_FILENO);
  execve(program.c_str(), arguments.data(), variables.data());
  _exit(127);
}

Child::~Child() {
  if (pid_ <= 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

double Child::wait() {
  int status = 0;
  if (waitpid(std::exchange(pid_, 0), &status, 0) < 0) throw_errno("waiting for " + name_);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - started_;
  if (WIFEXITED(status) && WEXITSTATUS(status) == 0) return elapsed.count();
  const std::string said = output();
  throw Error(name_ + " failed: " + said.substr(0, said.find('\n')));
}

std::string Child::output(size_t most_bytes) const {
  std::string said(most_bytes, '\0');
  said.resize(std::max<ssize_t>(pread(output_.get(), said.data(), said.size(), 0), 0));
  return said;
}

std::string find_program(const std::string& name) {
  const char* const path = std::getenv("PATH");
  const std::string own = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  std::istringstream directories(own + ":" + (path != nullptr ? path : "") + ":/usr/sbin:/sbin:" + own +
                                 "/../tools");
  for (std::string directory; std::getline(directories, directory, ':');) {
    std::string candidate = directory.append("/").append(name);
    if (access(candidate.c_str(), X_OK) == 0) return candidate;
  }
  return {};
}

}  // namespace weir::bench
