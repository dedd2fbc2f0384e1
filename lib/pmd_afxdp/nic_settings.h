#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "weir/base/unique_fd.h"
#include "weir/pmd_afxdp/link.h"
#include "weir/pmd_afxdp/warn.h"

namespace weir {

// Changes settings of an interface, and puts back what it changed when it is destroyed.
class NicSettings {
 public:
  NicSettings(Link link, Warn warn) : link_(std::move(link)), warn_(std::move(warn)) {}
  ~NicSettings();
  NicSettings(const NicSettings&) = delete;
  NicSettings& operator=(const NicSettings&) = delete;

  // Throws if VLAN tags are still stripped afterwards.
  void stop_offloads(const std::vector<std::string>& names);

  void enter_promiscuous_mode();

  // Keeps interrupts off while a worker polls. It is only a matter of speed, so a read-only /sys is no error.
  void defer_interrupts();

 private:
  struct Saved {
    std::string file;
    std::string value;
  };

  Link link_;
  Warn warn_;
  std::vector<std::string> stopped_offloads_;
  std::vector<Saved> saved_;
  UniqueFd promiscuous_;
};

}  // namespace weir
