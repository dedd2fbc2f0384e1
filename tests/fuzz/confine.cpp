// Rule files, tc scripts and requests can name files, groups and plug-ins, so the kernel keeps them in.
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>

#include "tests/fuzz/target.h"
#include "weir/base/unique_fd.h"

extern "C" void __sanitizer_symbolize_pc(void* pc, const char* format, char* out, size_t size);

namespace weir::fuzz {
namespace {

void confine_files(const std::filesystem::path& scratch) {
  constexpr uint64_t kEveryAccess = (LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1;
  const landlock_ruleset_attr handled{.handled_access_fs = kEveryAccess};
  const UniqueFd rules(static_cast<int>(syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0)));
  if (!rules) throw_errno("the fuzzers need a kernel with Landlock");
  const auto allow = [&](const char* folder, uint64_t access) {
    const UniqueFd fd(open(folder, O_PATH | O_CLOEXEC));
    const landlock_path_beneath_attr rule{.allowed_access = access, .parent_fd = fd.get()};
    if (syscall(SYS_landlock_add_rule, rules.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0) != 0)
      throw_errno(folder);
  };
  allow(scratch.c_str(), kEveryAccess & ~LANDLOCK_ACCESS_FS_EXECUTE);
  allow("/proc/self/task", LANDLOCK_ACCESS_FS_READ_DIR);  // LeakSanitizer lists the threads
  if (syscall(SYS_landlock_restrict_self, rules.get(), 0) != 0) throw_errno("Landlock");
}

// A plug-in is loaded from a copy in a memory file, which Landlock does not see.
void forbid_sockets_and_plugins() {
  sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 2, 0),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_memfd_create, 1, 0),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)};
  const sock_fprog program{std::size(steps), steps};
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) throw_errno("seccomp");
}

}  // namespace

void confine_to(const std::filesystem::path& scratch) {
  // Starts the symbolizer while that is still possible, so that reports have names and lines.
  char name[64];
  __sanitizer_symbolize_pc(__builtin_return_address(0), "%f", name, sizeof name);

  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) throw_errno("prctl");
  confine_files(scratch);
  forbid_sockets_and_plugins();
  if (UniqueFd(open("/proc/self/exe", O_RDONLY)) || UniqueFd(socket(AF_UNIX, SOCK_STREAM, 0)) ||
      UniqueFd(memfd_create("probe", 0))) {
    throw Error("the process is not confined");
  }
}

}  // namespace weir::fuzz
