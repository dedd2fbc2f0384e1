#include "weir/xdp/cleanup.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "weir/base/error.h"
#include "weir/base/text.h"
#include "weir/netdev/nic_facts.h"
#include "weir/netdev/nic_settings.h"
#include "weir/netdev/patience.h"
#include "weir/netdev/privileges.h"
#include "weir/netdev/run_files.h"
#include "weir/xdp/kept_note.h"
#include "weir/xdp/xdp_link.h"
#include "weir/xdp/xdp_program.h"

namespace weir {
namespace {

bool has_weir_program(unsigned index) {
  const std::optional<AttachedProgram> program = read_link(index) ? attached_program(index) : std::nullopt;
  return program && program->is_weir;
}

// The TAP device and its filter need nothing: the kernel removes them with the process.
void clean_interface(unsigned index, CleanedInterface& result) {
  Claim claim(index);
  if (!claim.failure().empty()) throw Error(claim.failure());
  XdpLink link(index);
  const bool kept = link.is_kept();
  link.let_go();
  link.close();
  remove_kept_note(index);
  result.removed_program = kept;
  // On a bond weir claims the members, and tracks on the bond itself.
  const auto is_claimed = [](const Link& member) { return Claim::holder(member.index).has_value(); };
  if (read_link(index) && std::ranges::none_of(members_of(index), is_claimed))
    result.removed_program = remove_tracker(index) || kept;
  // LRO cannot come back under XDP.
  for (const Patience patience; has_weir_program(index);) {
    if (!patience.wait()) throw Error(std::string(kUnreachableProgram));
  }
  result.restored =
      restore_settings(index, claim, true, [&](const std::string& text) { result.problems.push_back(text); });
}

std::set<unsigned> interfaces_to_clean(std::span<const std::string> names) {
  std::set<unsigned> indices;
  for (const std::string& name : names) {
    const std::optional<Link> link = read_link(name);
    if (!link)
      throw InputError(fmt::format("weir cleanup: {}: {}", quote_for_message(name), no_such_interface(name)));
    indices.insert(link->index);
    if (link->kind != "bond") continue;
    for (const Link& member : members_of(link->index)) indices.insert(member.index);
  }
  if (!names.empty()) return indices;
  for (const unsigned index : interfaces_with_files()) indices.insert(index);
  for (const KeptNote& note : read_kept_notes()) indices.insert(note.index);
  for (const Link& link : all_links()) {
    if (has_weir_program(link.index) || has_tracker(link.index)) indices.insert(link.index);
  }
  return indices;
}

template <class IsOwner>
std::vector<std::string> interfaces_held_by(IsOwner is_owner) {
  std::vector<std::string> names;
  for (const KeptNote& note : read_kept_notes()) {
    if (!note.held || !is_owner(note)) continue;
    if (const std::optional<Link> link = read_link(note.index)) {
      names.push_back(link->name);
      // The host's connections are tracked on a bond itself.
      const std::optional<Link> master = link->master != 0 ? read_link(link->master) : std::nullopt;
      if (master && master->kind == "bond" && has_tracker(master->index)) names.push_back(master->name);
    } else if (!Claim::holder(note.index)) {
      remove_dead_pin(note.index);
      remove_kept_note(note.index);
    }
  }
  return names;
}

}  // namespace

void require_means_to_change_programs(std::string_view command) {
  silence_bpf_libraries();
  if (!has_capability(CAP_NET_ADMIN) || !has_capability(CAP_SYS_ADMIN))
    throw Error(fmt::format("{} needs CAP_NET_ADMIN and CAP_SYS_ADMIN; run it as root (with sudo)", command));
}

std::vector<std::string> find_held_interfaces() {
  require_means_to_change_programs("cleanup");
  return interfaces_held_by([](const KeptNote& note) { return note.service == KeptNote::own_service(); });
}

std::vector<std::string> find_former_interfaces(const std::string& control, std::span<const Link> own) {
  // Cleaning a member or its bond looks at the claims of all members, and a process that looks at its own
  // loses it.
  const auto is_own = [&](unsigned index) {
    const std::optional<Link> former = read_link(index);
    const std::optional<Link> master =
        former && former->master != 0 ? read_link(former->master) : std::nullopt;
    return std::ranges::any_of(own, [&](const Link& link) {
      return link.index == index || link.master == index ||
             (master && master->kind == "bond" && link.master == master->index);
    });
  };
  return interfaces_held_by([&](const KeptNote& note) {
    return note.control == control && note.service == KeptNote::own_service() && !is_own(note.index) &&
           !Claim::holder(note.index);
  });
}

Cleaned clean_up(std::span<const std::string> names) {
  require_means_to_change_programs("cleanup");
  const std::set<unsigned> indices = interfaces_to_clean(names);
  Cleaned cleaned{.dead_pins = names.empty() ? remove_dead_pins() : 0};
  for (const unsigned index : indices) {
    CleanedInterface result{.name = read_link(index).value_or(Link()).name};
    try {
      clean_interface(index, result);
    } catch (const Error& error) {
      result.problems.emplace_back(error.what());
    }
    if (result.removed_program || !result.restored.empty() || !result.problems.empty())
      cleaned.interfaces.push_back(std::move(result));
  }
  return cleaned;
}

}  // namespace weir
