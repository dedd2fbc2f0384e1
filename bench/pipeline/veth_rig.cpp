#include "bench/pipeline/veth_rig.h"

#include <csignal>

#include "bench/measure.h"
#include "weir/base/error.h"

namespace weir::bench {
namespace {

constexpr std::chrono::milliseconds kDrainTime{20};
constexpr double kSettlingSeconds = 0.03;

}  // namespace

VethRig::VethRig(const Contender& contender, const VethTask& task) : task_(task) {
  std::promise<void> starting;
  std::future<void> started = starting.get_future();
  parent_ = std::thread([this, &contender, result = std::move(starting)]() mutable {
    try {
      link_.on_receiver([&] {
        peer_ = contender.start(task_);
        result.set_value();
        end_.wait();
      });
    } catch (...) {
      result.set_exception(std::current_exception());
    }
  });
  try {
    started.get();
    warm_up(contender.name);
  } catch (...) {
    stop();
    throw;
  }
}

VethRig::~VethRig() { stop(); }

void VethRig::stop() noexcept {
  peer_.reset();
  finished_.set_value();
  parent_.join();
}

uint64_t VethRig::done() { return task_.forwards ? link_.arrived() : peer_->dropped(); }

void VethRig::warm_up(const std::string& name) {
  const uint64_t before = link_.arrived();
  for (const Stopwatch patience;; link_.send(task_.flows, 0.1)) {
    const bool works = task_.forwards ? link_.arrived() > before + 1000 : peer_->dropped() > 1000;
    if (works && peer_->is_warm()) break;
    if (patience.seconds() > 60)
      throw Error(name + (works ? " does not cache every flow" : " does not take the frames"));
  }
  std::this_thread::sleep_for(kDrainTime);
  peer_->signal(SIGSTOP);
}

VethRig::Turn VethRig::flood(double seconds) {
  peer_->signal(SIGCONT);
  link_.send(task_.flows, kSettlingSeconds);
  std::this_thread::sleep_for(kDrainTime);
  const uint64_t before = done();
  const uint64_t arrived_before = link_.arrived();
  const VethLink::Sent sent = link_.send(task_.flows, seconds);
  std::this_thread::sleep_for(kDrainTime);
  const auto count = static_cast<double>(done() - before);
  peer_->signal(SIGSTOP);
  if (!task_.forwards && link_.arrived() != arrived_before)
    throw Error("frames that were to be dropped got through");
  const auto packets = static_cast<double>(sent.packets);
  // A peer that falls behind either loses frames or lets the link fill up.
  return {packets / sent.seconds / 1e6, count / sent.seconds / 1e6,
          count > 0.98 * packets && sent.refusals * 50 < sent.calls};
}

VethRig::Delays VethRig::probe(double seconds, double mpps) {
  peer_->signal(SIGCONT);
  link_.send(task_.flows, kSettlingSeconds, mpps);
  std::this_thread::sleep_for(kDrainTime);
  VethLink::Sent sent = link_.send(task_.flows, seconds, mpps);
  peer_->signal(SIGSTOP);
  const uint64_t lost = sent.probes - sent.delays.size();
  return {std::move(sent.delays), lost};
}

}  // namespace weir::bench
