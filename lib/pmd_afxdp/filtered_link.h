#pragma once

#include "weir/netdev/nic_settings.h"
#include "weir/pmd_afxdp/port.h"
#include "weir/xdp/xdp_link.h"
#include "weir/xdp/xdp_program.h"

namespace weir {

// An interface with weir's XDP program on it, and the settings that this needs. Making one changes nothing,
// and destroying it undoes attach(). For one thread at a time.
class FilteredLink {
 public:
  FilteredLink(CheckedLink checked, const PortContext& context, bool in_bond);
  // With a program that is loaded already, an interface that has just come is filtered sooner.
  FilteredLink(CheckedLink checked, Warn warn, std::shared_ptr<XdpProgram> program, std::string control);
  ~FilteredLink();

  void attach();
  void detach() noexcept { link_.close(); }  // unless it is kept

  // As Port's.
  void set_on_exit(OnExit choice);
  void confirm_start();
  void set_busy(bool busy);
  bool is_kept() const { return link_.is_kept(); }

  const PortSpec& spec() const { return checked_.spec; }
  const NicFacts& nic() const { return checked_.nic; }
  const NicPlan& plan() const { return checked_.plan; }
  bool may_be_zero_copy() const { return checked_.may_be_zero_copy && !generic_; }
  bool is_generic() const { return generic_; }
  // Those whose frames weir must judge. Without `queues`, these include all that may yet be added.
  std::vector<uint16_t> filtered_queues() const;

  NicSettings& settings() { return settings_; }
  const std::shared_ptr<XdpProgram>& program() const { return program_; }
  void warn(std::string_view text) const;

 private:
  void adopt();

  const CheckedLink checked_;
  const Warn warn_;
  const std::string control_;
  NicSettings settings_;
  const std::shared_ptr<XdpProgram> program_;
  XdpLink link_;
  OnExit on_exit_ = OnExit::Open;
  bool started_ = false;
  bool generic_ = false;
};

// By port: the queues whose frames XDP's plan must cover, also those that may yet be added.
std::vector<QueueSet> queues_to_filter(std::span<const PortSpec> ports);

}  // namespace weir
