// Network namespaces for benchmarks. They have no names, so they vanish with their descriptors or the
// process.
#pragma once

#include <functional>
#include <future>
#include <string>
#include <thread>

#include "weir/base/unique_fd.h"

namespace weir::bench {

UniqueFd make_namespace();
std::string path_of(const UniqueFd& space);  // for `ip link ... netns PATH`

// Runs `action` on a thread inside, bound to the nth core.
void run_inside(const UniqueFd& space, unsigned core, const std::function<void()>& action);

// Makes /sys show the calling thread's namespace, to that thread and its children alone.
void mount_own_sys();

// The commands are those of `ip -batch`.
void configure_links(const UniqueFd& space, const std::string& commands);

// It receives frames of `type`, with the time of their arrival, or none if that is 0.
UniqueFd open_packet_socket(const char* iface, uint16_t type);

uint64_t frames_received(const UniqueFd& space);  // by its eth0

// Runs `start` as run_inside does, with its own /sys, and then keeps that thread, since the children that it
// started would die with it.
class ParentThread {
 public:
  ParentThread(const UniqueFd& space, unsigned core, const std::function<void()>& start);

 private:
  std::jthread thread_;
  std::promise<void> finished_;  // its end wakes the thread
};

}  // namespace weir::bench
