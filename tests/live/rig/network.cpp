#include "tests/live/rig/network.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>
#include <future>
#include <iterator>
#include <sstream>
#include <thread>

#include "tests/support/frames.h"
#include "weir/base/error.h"

namespace weir::test {

bool eventually(const std::function<bool()>& condition) {
  const auto start = std::chrono::steady_clock::now();
  while (!condition()) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > kLongWait) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1) + waited / 16);
  }
  return true;
}

std::vector<std::string> split_words(const std::string& line) {
  std::istringstream words(line);
  return {std::istream_iterator<std::string>(words), {}};
}

bool is_readable(int fd, std::chrono::milliseconds timeout) {
  pollfd wanted{.fd = fd, .events = POLLIN};
  return poll(&wanted, 1, static_cast<int>(timeout.count())) == 1;
}

Namespace::Namespace() {
  std::async(std::launch::async, [this] {
    if (unshare(CLONE_NEWNET) != 0) throw_errno("cannot make a network namespace");
    fd_ = UniqueFd(open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC));
  }).get();
  // IPv6 would send packets of its own, and spoil exact counts.
  set_sysctl("net/ipv6/conf/default/disable_ipv6", "1");
}

bool Namespace::can_be_made() {
  return geteuid() == 0 && std::async(std::launch::async, [] { return unshare(CLONE_NEWNET) == 0; }).get();
}

void Namespace::enter(const std::function<void()>& action) const {
  std::async(std::launch::async, [&] {
    if (setns(fd(), CLONE_NEWNET) != 0) throw_errno("cannot enter a network namespace");
    action();
  }).get();
}

std::string Namespace::run(const std::string& command) const {
  const Outcome outcome = Process(*this, split_words(command)).wait();
  if (outcome.status != 0) throw Error("`" + command + "` failed: " + outcome.out + outcome.err);
  return outcome.out;
}

UniqueFd Namespace::socket(int family, int type) const {
  UniqueFd made;
  enter([&] {
    made = UniqueFd(::socket(family, type | SOCK_CLOEXEC, 0));
    if (!made) throw_errno("cannot open a socket");
  });
  const int room = 16 << 20;
  setsockopt(made.get(), SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof room);
  return made;
}

void Namespace::set_sysctl(const std::string& path, const std::string& value) const {
  enter([&] { std::ofstream("/proc/sys/" + path) << value; });
}

std::string Namespace::path() const {
  return "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(fd());
}

Process::Process(const Namespace& where, const std::vector<std::string>& command) {
  std::vector<std::string> line = {"env", "WEIR_RUN_DIR=" + where.run_directory()};
  line.insert(line.end(), command.begin(), command.end());
  std::vector<char*> words(line.size() + 1);
  for (size_t i = 0; i < line.size(); ++i) words[i] = line[i].data();
  const UniqueFd out(open(files_.write("out", "").c_str(), O_WRONLY | O_CLOEXEC));
  const UniqueFd err(open(files_.write("err", "").c_str(), O_WRONLY | O_CLOEXEC));
  pid_ = fork();
  if (pid_ < 0) throw_errno("cannot fork");
  if (pid_ > 0) return;

  prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::signal(SIGINT, SIG_DFL);  // a shell ignores it for tests that it runs in the background
  dup2(out.get(), STDOUT_FILENO);
  dup2(err.get(), STDERR_FILENO);
  if (setns(where.fd(), CLONE_NEWNET) == 0 && unshare(CLONE_NEWNS) == 0 &&
      mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
      mount("sysfs", "/sys", "sysfs", 0, nullptr) == 0) {
    execvp(words[0], words.data());
  }
  _exit(127);
}

Process::~Process() {
  if (status_) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Process::signal(int number) const {
  if (!status_) kill(pid_, number);
}

bool Process::running() {
  int status = 0;
  if (!status_ && waitpid(pid_, &status, WNOHANG) == pid_) {
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return !status_;
}

Outcome Process::wait() {
  while (!eventually([this] { return !running(); })) signal(SIGKILL);
  return {*status_, out(), err()};
}

Wire::Wire(const Namespace& where, const std::string& iface) : socket_(where.socket(AF_PACKET, SOCK_RAW)) {
  sockaddr_ll address{.sll_family = AF_PACKET, .sll_protocol = htons(ETH_P_ALL)};
  where.enter([&] { address.sll_ifindex = static_cast<int>(if_nametoindex(iface.c_str())); });
  const int on = 1;
  if (address.sll_ifindex == 0 ||
      setsockopt(socket_.get(), SOL_PACKET, PACKET_IGNORE_OUTGOING, &on, sizeof on) != 0 ||
      setsockopt(socket_.get(), SOL_PACKET, PACKET_AUXDATA, &on, sizeof on) != 0 ||
      bind(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    throw_errno("cannot listen on " + iface);
  }
}

void Wire::send(ByteView frame) const {
  // A full veth ring refuses the frame, which has then not been sent.
  const bool sent = eventually([&] {
    if (::send(socket_.get(), frame.data(), frame.size(), 0) >= 0) return true;
    if (errno != ENOBUFS) throw_errno("cannot send a frame");
    return false;
  });
  if (!sent) throw Error("cannot send a frame: the link takes none");
}

std::optional<Bytes> Wire::receive(std::chrono::milliseconds timeout) const {
  if (!is_readable(socket_.get(), timeout)) return std::nullopt;
  Bytes frame(4096, '\0');
  iovec into{frame.data(), frame.size()};
  alignas(cmsghdr) char extra[CMSG_SPACE(sizeof(tpacket_auxdata))];
  msghdr message{.msg_iov = &into, .msg_iovlen = 1, .msg_control = extra, .msg_controllen = sizeof extra};
  const ssize_t size = recvmsg(socket_.get(), &message, 0);
  if (size < 0) throw_errno("cannot receive a frame");
  frame.resize(size);
  // The kernel has taken the outer tag out of the frame.
  const auto about = load_unaligned<tpacket_auxdata>(CMSG_DATA(CMSG_FIRSTHDR(&message)));
  if ((about.tp_status & TP_STATUS_VLAN_VALID) != 0) {
    frame.insert(12, big_endian(about.tp_vlan_tpid, 2) + big_endian(about.tp_vlan_tci, 2));
  }
  return frame;
}

}  // namespace weir::test
