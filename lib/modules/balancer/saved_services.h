// The balancer's records in the journal of --state; docs/internals/journal.md is their reference.
#pragma once

#include "weir/control/restorer.h"
#include "weir/modules/balancer/balancer.h"

namespace weir::balance {

// An entry with all the changes to one service's backends. It replaces those before it.
Bytes service_entry(std::string_view service, const BackendEdits& edits, bool aside = false);

class SavedServices final : public state::SavedPart {
 public:
  bool read(uint8_t tag, ByteView body, state::EntryAge age) override;
  void restore(Balancer& balancer, control::Restorer& restorer) const;

 private:
  std::map<std::string_view, std::string_view> edits_;  // as text, by service
};

}  // namespace weir::balance
