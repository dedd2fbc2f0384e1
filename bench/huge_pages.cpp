#include "bench/huge_pages.h"

#include <fcntl.h>
#include <rte_eal.h>
#include <sched.h>

#include <csignal>
#include <cstring>
#include <fstream>
#include <string>
#include <vector>

#include "weir/base/error.h"
#include "weir/base/unique_fd.h"

namespace weir::bench {
namespace {

const char* const kFreePages = "/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages";
const char* const kTotalPages = "/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages";

long read_pages(const char* file) {
  long pages = 0;
  std::ifstream(file) >> pages;
  return pages;
}

// The number of pages to go back to, as text, or empty. A signal handler reads it.
char pages_before[24];

void write_total_pages(const char* count) {
  const UniqueFd file(::open(kTotalPages, O_WRONLY | O_CLOEXEC));
  // A failure shows in the number of free pages.
  [[maybe_unused]] const ssize_t written = ::write(file.get(), count, std::strlen(count));
}

void give_pages_back() {
  if (pages_before[0] != '\0') write_total_pages(pages_before);
}

void give_pages_back_and_die(int signal) {
  give_pages_back();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

HugePages::HugePages(size_t bytes, bool wanted) : bytes_(bytes) {
  if (!wanted) return;
  const long pages = static_cast<long>(bytes >> 21);
  if (read_pages(kFreePages) < pages) {
    const long before = read_pages(kTotalPages);
    std::snprintf(pages_before, sizeof pages_before, "%ld", before);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) std::signal(signal, give_pages_back_and_die);
    write_total_pages(std::to_string(before + pages).c_str());
  }
  available_ = read_pages(kFreePages) >= pages;
}

HugePages::~HugePages() {
  give_pages_back();
  pages_before[0] = '\0';
}

void HugePages::leave_to_parent() { pages_before[0] = '\0'; }

void HugePages::start_eal() const {
  std::vector<std::string> words = {"weir-bench",
                                    "--no-pci",
                                    "--no-telemetry",
                                    "--iova-mode=va",
                                    "--log-level=*:1",
                                    "--force-max-simd-bitwidth=512",
                                    "--lcores=0@" + std::to_string(::sched_getcpu())};
  if (available_) {
    words.emplace_back("--in-memory");
  } else {
    words.insert(words.end(), {"--no-huge", "--no-shconf", "-m", std::to_string(bytes_ >> 20)});
  }
  std::vector<char*> arguments;
  arguments.reserve(words.size());
  for (std::string& word : words) arguments.push_back(word.data());
  if (rte_eal_init(static_cast<int>(arguments.size()), arguments.data()) < 0)
    throw Error("DPDK's EAL did not start");
}

}  // namespace weir::bench
