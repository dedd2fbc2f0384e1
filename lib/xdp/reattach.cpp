#include "weir/xdp/reattach.h"

#include <fmt/core.h>

#include <algorithm>

#include "weir/base/error.h"
#include "weir/base/text.h"
#include "weir/netdev/nic_plan.h"
#include "weir/netdev/nic_settings.h"
#include "weir/xdp/cleanup.h"
#include "weir/xdp/kept_note.h"
#include "weir/xdp/xdp_link.h"
#include "weir/xdp/xdp_program.h"

namespace weir {

bool reattach_kept_program(const std::string& name) {
  const std::optional<Link> link = read_link(name);
  if (!link)
    throw InputError(fmt::format("weir reattach: {}: {}", quote_for_message(name), no_such_interface(name)));
  require_means_to_change_programs("reattach");
  const std::vector<KeptNote> notes = read_kept_notes();
  const auto old = std::ranges::find(notes, link->name, &KeptNote::name);
  if (old == notes.end() || Claim::holder(old->index)) return false;
  const UniqueFd program = orphaned_program(old->index);
  if (!program) return false;

  Claim claim(link->index);
  if (has_kept_program(link->index)) return false;
  const NicPlan plan = plan_stand_in({.name = name, .iface = name}, gather_facts(*link));
  NicSettings(*link, claim).stop_offloads(plan.offloads_to_stop);
  KeptNote note = *old;
  note.index = link->index;
  note.generic = note.generic || plan.mode == XdpMode::Generic;
  XdpLink hook(link->index);
  errno = hook.attach(program.get(), note.generic ? XdpLink::Hook::Generic : XdpLink::Hook::Native, true);
  if (errno != 0) throw_errno("cannot attach the kept program to " + name);
  hook.keep();
  write_kept_note(note);
  remove_dead_pin(old->index);
  return true;
}

}  // namespace weir
