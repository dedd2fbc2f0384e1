#include "weir/pmd_afxdp/filtered_link.h"

#include <fmt/core.h>
#include <rte_errno.h>

#include <numeric>

#include "weir/base/error.h"
#include "weir/xdp/kept_note.h"

namespace weir {
namespace {

std::shared_ptr<XdpProgram> load_program(const NicPlan& plan, const PortContext& context, bool in_bond) {
  const weir_settings settings{
      .port = context.index, .in_bond = in_bond, .leaves_checksums = plan.leaves_checksums};
  return std::make_shared<XdpProgram>(*context.host, *context.plans, settings, context.flows,
                                      context.tracker);
}

}  // namespace

FilteredLink::FilteredLink(CheckedLink checked, const PortContext& context, bool in_bond)
    : checked_(std::move(checked)),
      warn_(context.warn),
      control_(context.control),
      settings_(nic().link, *checked_.claim),
      program_(load_program(plan(), context, in_bond)),
      link_(nic().link.index) {}

FilteredLink::FilteredLink(CheckedLink checked, Warn warn, std::shared_ptr<XdpProgram> program,
                           std::string control)
    : checked_(std::move(checked)),
      warn_(std::move(warn)),
      control_(std::move(control)),
      settings_(nic().link, *checked_.claim),
      program_(std::move(program)),
      link_(nic().link.index) {}

FilteredLink::~FilteredLink() {
  detach();
  try {
    if (!link_.is_kept()) remove_kept_note(nic().link.index);
    restore_settings(nic().link.index, *checked_.claim, !link_.is_kept(), warn_);
  } catch (const Error& error) {
    warn(fmt::format("cannot restore its settings: {}", error.what()));
  }
}

void FilteredLink::warn(std::string_view text) const {
  warn_(fmt::format("{}: {}", describe_port(spec()), text));
}

std::vector<uint16_t> FilteredLink::filtered_queues() const {
  if (!spec().queues.empty()) return spec().queues;
  std::vector<uint16_t> all(kMaxQueues);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

void FilteredLink::set_on_exit(OnExit choice) {
  if (started_) choice == OnExit::Open ? link_.let_go() : link_.keep();
  program_->set_on_exit(filtered_queues(), choice);
  on_exit_ = choice;
  if (started_ && link_.is_kept())
    write_kept_note({nic().link.name, nic().link.index, generic_, choice == OnExit::Hold, control_});
}

void FilteredLink::confirm_start() {
  started_ = true;
  set_on_exit(on_exit_);
  link_.forget_replaced();
  set_busy(false);  // an earlier weir may have been killed under load
}

void FilteredLink::set_busy(bool busy) {
  if (busy && !generic_) return settings_.defer_interrupts();
  restore_settings(nic().link.index, *checked_.claim, false, warn_);
}

// A link keeps the hook that it was made with.
void FilteredLink::adopt() {
  generic_ = attached_program(nic().link.index).value_or(AttachedProgram()).generic;
  if (generic_ && plan().mode != XdpMode::Generic) {
    warn(
        "the program that `on_exit` kept was in the slower generic mode, so this one is too; `weir cleanup` "
        "before a start ends that");
  }
  link_.replace(program_->fd());
}

void FilteredLink::attach() {
  settings_.stop_offloads(plan().offloads_to_stop);
  if (checked_.may_be_zero_copy) settings_.shrink_ring();
  if (link_.is_kept()) return adopt();
  using Hook = XdpLink::Hook;
  generic_ = plan().mode == XdpMode::Generic;
  const bool to_be_kept = on_exit_ != OnExit::Open;
  int refusal = link_.attach(program_->fd(), generic_ ? Hook::Generic : Hook::Native, to_be_kept);
  const bool taken = refusal == EBUSY || refusal == EEXIST;
  if (refusal != 0 && !taken && !generic_ && spec().mode == XdpMode::Auto) {
    warn(fmt::format("the {} driver refuses native XDP ({}); using the slower generic mode", nic().driver,
                     rte_strerror(refusal)));
    generic_ = true;
    refusal = link_.attach(program_->fd(), Hook::Generic, to_be_kept);
  }
  if (refusal == 0) return;
  if (taken) {
    throw Error(
        fmt::format("{}: another XDP program holds it, or a device above or below it; stop its owner "
                    "(see `bpftool net`)",
                    describe_port(spec())));
  }
  if (generic_) require_dpdk(-refusal, spec(), "attach the XDP program");
  throw Error(
      fmt::format("{}: `mode: {}` is demanded, and the {} driver refuses native XDP ({}); `dmesg` may say "
                  "why. Use `mode: auto` or `mode: generic`",
                  describe_port(spec()), kXdpModeNames[static_cast<unsigned>(spec().mode)], nic().driver,
                  rte_strerror(refusal)));
}

std::vector<QueueSet> queues_to_filter(std::span<const PortSpec> ports) {
  std::vector<QueueSet> sets;
  for (const PortSpec& port : ports) {
    QueueSet& set = sets.emplace_back();
    if (port.iface.empty()) continue;
    if (port.queues.empty()) set.set();
    for (const uint16_t queue : port.queues) set.set(queue);
  }
  return sets;
}

}  // namespace weir
