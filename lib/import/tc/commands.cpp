#include "weir/import/tc/commands.h"

#include <fmt/core.h>

#include <algorithm>

namespace weir::tc {
namespace {

constexpr uint32_t kIngress = 0xffff0000;
constexpr uint32_t kEgress = 0xfffffff3;
constexpr uint32_t kRoot = 0xffffffff;

struct Head {
  std::string device;
  std::string hook;
  uint32_t parent = 0;
  Position parent_at;
  Address address;
  std::string_view handle;
};

// No device's name has a colon.
std::string block_name(uint32_t number) { return fmt::format("block:{}", number); }

Head parse_head(Arguments& arguments) {
  Head head{.parent_at = arguments.position()};
  const auto set_parent = [&](uint32_t parent) {
    head.parent = parent;
    head.parent_at = arguments.position();
  };
  for (;;) {
    if (arguments.take_exact("dev")) {
      head.hook = head.device = arguments.next("a device");
    } else if (arguments.take("block")) {
      head.hook = block_name(arguments.number("a block", Base::AsInC, UINT32_MAX));
    } else if (arguments.take_exact("root")) {
      set_parent(kRoot);
    } else if (arguments.take_exact("ingress")) {
      set_parent(kIngress);
    } else if (arguments.take_exact("egress")) {
      set_parent(kEgress);
    } else if (arguments.take_exact("parent")) {
      set_parent(arguments.class_id());
    } else if (arguments.take_exact("handle")) {
      head.handle = arguments.next("a handle");
    } else if (arguments.take("preference") || arguments.take("priority")) {
      head.address.priority = arguments.number("a priority", Base::AsInC, UINT16_MAX);
    } else if (arguments.take("protocol")) {
      head.address.protocol = arguments.protocol();
    } else if (arguments.take("chain")) {
      head.address.chain = arguments.number("a chain", Base::AsInC, 0xfffffff);
    } else if (arguments.take("estimator")) {
      arguments.next("an interval");
      arguments.next("a time constant");
    } else {
      if (head.hook.empty()) arguments.fail("the filter needs `dev DEVICE`");
      return head;
    }
  }
}

bool is_ingress(const Head& head) {
  return head.device.empty() || (head.parent >= kIngress && head.parent != kEgress && head.parent != kRoot);
}

InputError uncertain(const Command& command) {
  if (command.unknown_loop.line != 0) {
    return InputError(
        "cannot tell which values this loop takes; list them, as in `for i in 1 2 3` or `{1..3}`",
        command.unknown_loop);
  }
  return InputError(
      "cannot tell whether or how often this command runs; move it out of its condition, loop or function, "
      "or give the script's arguments",
      command.at);
}

}  // namespace

Hook& Kernel::hook(const std::string& name) {
  const auto [entry, is_new] = hooks_.try_emplace(name);
  if (is_new) order_.push_back(name);
  return entry->second;
}

void Kernel::run(const Command& command) {
  Arguments arguments(command.words, listener_);
  if (arguments.take("qdisc")) return qdisc(command);
  if (arguments.take("class")) return;
  if (arguments.take("filter")) return filter(arguments, command);
  // Deleting a chain deletes its filters, and is written the same way.
  if (arguments.take("chain") && abbreviates(arguments.peek(), "delete")) filter(arguments, command);
}

void Kernel::filter(Arguments& arguments, const Command& command) {
  const bool deletes = arguments.take("delete");
  Hook::Mode mode = Hook::Mode::Add;
  if (!deletes && !arguments.take("add")) {
    mode = arguments.take("change") ? Hook::Mode::Change : Hook::Mode::Replace;
    if (mode == Hook::Mode::Replace && !arguments.take("replace")) {
      if (arguments.empty() || arguments.take("show") || arguments.take("list") || arguments.take("lst") ||
          arguments.take("get") || arguments.take("help")) {
        return;
      }
      arguments.refuse_next("a command of tc filter");
    }
  }
  // Scripts often start by clearing up.
  if (deletes && hooks().empty()) return;
  if (deletes && command.uncalled)
    return listener_.warning(command.at, "this command would delete filters, and is taken not to run");
  // Whether a filter that is left out would have been added does not matter.
  if (!command.certain && !skips_egress_) throw uncertain(command);

  Head head = parse_head(arguments);
  if (!is_ingress(head)) {
    if (deletes) return;
    if (skips_egress_)
      return listener_.left_out(command.at, "this filter is for packets that leave, and is left out");
    throw InputError(
        "weir cannot express a filter on packets that leave; for those that arrive, write `ingress` or "
        "`parent ffff:`, or leave such filters out with --skip-egress",
        head.parent_at);
  }
  if (!command.certain) throw uncertain(command);
  if (!netns_) netns_ = command.netns;
  if (netns_ != command.netns)
    throw InputError("one rule file serves one network namespace, and this filter is for another",
                     command.words[0].at);
  Hook& target = hook(head.hook);
  if (!head.device.empty()) target.devices = {head.device};
  if (target.devices.empty())
    arguments.fail("no device is bound to this block; add `ingress_block` to a qdisc first");

  head.address.kind_name = arguments.peek();
  const bool is_u32 = arguments.take_exact("u32");
  Filter filter{.at = command.at};
  if (!head.handle.empty())
    filter.handle = is_u32 ? parse_u32_handle(arguments, head.handle)
                           : arguments.to_number(head.handle, Base::AsInC, UINT32_MAX);
  if (deletes) return target.erase(head.address, filter.handle, filter.at);
  if (is_u32) {
    head.address.kind = Kind::U32;
    parse_u32(arguments, filter);
  } else if (arguments.take_exact("bpf")) {
    head.address.kind = Kind::Bpf;
    parse_bpf(arguments, directory_, filter);
  } else if (arguments.take_exact("flower") || arguments.take_exact("matchall")) {
    parse_flower(arguments, head.address.protocol.value_or(kAllProtocols), filter);
  } else {
    arguments.refuse_next("a kind of filter, but only flower, u32, bpf and matchall");
  }
  check_edits(filter, head.address.protocol.value_or(kAllProtocols), listener_);
  target.put(head.address, std::move(filter), mode);
}

void Kernel::qdisc(const Command& command) {
  const auto value_of = [&](std::string_view keyword) -> const Word* {
    const auto found = std::find_if(command.words.begin(), command.words.end(),
                                    [&](const Word& word) { return word.text == keyword; });
    return found == command.words.end()       ? nullptr
           : found + 1 == command.words.end() ? &*found
                                              : &*(found + 1);
  };
  const Word* const device = value_of("dev");
  const Word* const block = value_of("ingress_block");
  const Word* const parent = value_of("parent");
  if (device == nullptr) return;
  if (abbreviates(command.words[1].text, "delete")) {
    const bool of_ingress = value_of("ingress") != nullptr || value_of("clsact") != nullptr ||
                            (parent != nullptr && parent->text.starts_with("ffff:"));
    if (!of_ingress) return;
    for (auto& [name, hook] : hooks_) {
      if (device->known && std::count(hook.devices.begin(), hook.devices.end(), device->text) == 0) continue;
      if (!command.certain || !device->known) {
        if (!hook.empty())
          listener_.warning(command.words[0].at,
                            "this command would delete filters, and is taken not to run");
        continue;
      }
      std::erase(hook.devices, device->text);
      if (hook.devices.empty()) hook = {};
    }
  } else if (block != nullptr) {
    if (!command.certain) throw uncertain(command);
    const uint32_t number = Arguments({block, 1}, listener_).number("a block", Base::AsInC, UINT32_MAX);
    hook(block_name(number)).devices.emplace_back(Arguments({device, 1}, listener_).next("a device"));
  }
}

std::vector<std::pair<std::string, const Hook*>> Kernel::hooks() const {
  std::vector<std::pair<std::string, const Hook*>> used;
  for (std::string name : order_) {
    const Hook& found = hooks_.at(name);
    std::replace(name.begin(), name.end(), ':', '-');
    if (!found.empty()) used.emplace_back(name, &found);
  }
  return used;
}

}  // namespace weir::tc
