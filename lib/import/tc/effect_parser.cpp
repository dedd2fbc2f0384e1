#include <fmt/core.h>

#include "weir/base/text.h"
#include "weir/import/tc/filter.h"
#include "weir/import/tc/filter_signs.h"
#include "weir/packet/address_text.h"

namespace weir::tc {
namespace {

using End = Effect::End;

enum class Control : uint8_t { Absent, Pipe, Final };

Control parse_control(Arguments& arguments, Effect& effect) {
  // `classid` and `cookie` may follow an action, but abbreviate none of these.
  if (arguments.take("continue")) {
    effect.end = End::Continue;
  } else if (arguments.take("drop") || arguments.take("shot")) {
    effect.end = End::Drop;
  } else if (arguments.take("pass") || arguments.take("ok")) {
    effect.end = End::Pass;
  } else if (arguments.take("reclassify")) {
    effect.end = End::Reclassify;
  } else if (arguments.take("goto")) {
    if (!arguments.take("chain")) arguments.fail("expected `goto chain NUMBER`");
    effect.end = End::GotoChain;
    effect.chain = arguments.number("a chain", Base::Decimal, 0xfffffff);
  } else {
    return arguments.take("pipe") ? Control::Pipe : Control::Absent;
  }
  return Control::Final;
}

Control parse_mirred(Arguments& arguments, Effect& effect) {
  if (!arguments.take("egress")) arguments.refuse_next("a direction of mirred, but only egress");
  const bool mirrors = arguments.take("mirror");
  if (!mirrors && !arguments.take("redirect")) arguments.refuse_next("a mode of mirred");
  if (arguments.take("index")) arguments.next("an index");
  if (!arguments.take("dev")) arguments.refuse_next("a target of mirred");
  const std::string device(arguments.next("a device"));
  if (device.starts_with("ifb")) arguments.fail("weir cannot express a detour through an ifb device");
  if (mirrors) {
    effect.mirrors.push_back(device);
    effect.actions.push_back("{mirror: " + yaml_scalar(device) + '}');
    return parse_control(arguments, effect);
  }
  effect.end = End::Redirect;
  effect.device = device;
  return Control::Final;
}

void parse_vlan(Arguments& arguments, Effect& effect) {
  const auto leaves_outermost = [&edits = effect.edits](uint16_t type) {
    if (edits.new_tag_type == 0) edits.old_tag_type = type;
  };
  if (arguments.take("pop")) {
    leaves_outermost(0x8100);
    return effect.actions.push_back("pop_vlan");
  }
  const bool modifies = arguments.take("modify");
  if (!modifies && !arguments.take("push")) arguments.refuse_next("a mode of vlan");
  std::optional<uint32_t> id;
  std::optional<uint32_t> priority;
  uint16_t protocol = 0x8100;
  for (;;) {
    if (arguments.take_exact("id")) {
      id = arguments.number("a VLAN id", Base::AsInC, 4095);
    } else if (arguments.take_exact("protocol")) {
      protocol = arguments.protocol();
    } else if (arguments.take_exact("priority")) {
      priority = arguments.number("a priority", Base::AsInC, 7);
    } else {
      break;
    }
  }
  if (!id) arguments.fail(modifies ? "vlan modify needs an id" : "vlan push needs an id");
  if (modifies) {
    effect.edits.new_tag_type = protocol;
    return effect.actions.push_back(fmt::format("{{set: {{vlan_id: {}{}}}}}", *id,
                                                priority ? fmt::format(", vlan_prio: {}", *priority) : ""));
  }
  leaves_outermost(protocol);
  effect.actions.push_back(fmt::format("{{push_vlan: {{id: {}, prio: {}, protocol: {:#x}}}}}", *id,
                                       priority.value_or(0), protocol));
}

void parse_skbmod(Arguments& arguments, Effect& effect) {
  if (arguments.take("swap")) {
    if (!arguments.take("mac")) arguments.refuse_next("a mode of skbmod");
    return effect.actions.push_back("swap_mac");
  }
  do {
    arguments.take("set");
    const bool is_source = arguments.take_exact("smac");
    if (!is_source && !arguments.take_exact("dmac"))
      arguments.refuse_next("a mode of skbmod, but only swap mac, set dmac and set smac");
    effect.actions.push_back(fmt::format("{{set: {{{}_mac: '{}'}}}}", is_source ? "src" : "dst",
                                         print_mac(arguments.to_mac(arguments.next("a MAC address")))));
  } while (is_among(arguments.peek(), {"set", "smac", "dmac"}));
}

// weir's police drops the excess, and lets the rest go on to the next action.
Control parse_police(Arguments& arguments, Effect& effect) {
  PoliceOptions options;
  std::string_view exceeding = "reclassify";
  std::string_view conforming = "ok";
  for (;;) {
    if (options.take(arguments)) continue;
    if (arguments.take_exact("conform-exceed")) {
      const auto [first, second] = split_at(arguments.next("what to do with the excess"), '/');
      exceeding = first;
      conforming = second.value_or("ok");
    } else if (arguments.peek() == "drop" || arguments.peek() == "shot") {
      exceeding = arguments.next("");
    } else {
      break;
    }
  }
  if (exceeding != "drop" && exceeding != "shot")
    arguments.fail("weir's police can only drop the excess; write `conform-exceed drop`");
  effect.actions.push_back(options.action(arguments));
  effect.policing_rules = std::make_shared<unsigned>();
  if (conforming == "pipe") return Control::Pipe;
  if (conforming != "ok" && conforming != "pass" && conforming != "continue")
    arguments.fail(
        fmt::format("weir cannot express {} for what is within the rate", quote_for_message(conforming)));
  effect.end = conforming == "continue" ? End::Continue : End::Pass;
  return Control::Final;
}

Control parse_one_action(Arguments& arguments, Effect& effect) {
  if (arguments.take_exact("mirred")) return parse_mirred(arguments, effect);
  if (arguments.take_exact("police")) return parse_police(arguments, effect);
  if (arguments.take_exact("ct")) {
    parse_ct(arguments, effect);
    return parse_control(arguments, effect);
  }
  if (arguments.take_exact("vlan")) {
    parse_vlan(arguments, effect);
    return parse_control(arguments, effect);
  }
  if (arguments.take_exact("skbmod")) {
    parse_skbmod(arguments, effect);
    return parse_control(arguments, effect);
  }
  if (const bool edits = arguments.take_exact("pedit"); edits || arguments.take_exact("csum")) {
    (edits ? parse_pedit : parse_csum)(arguments, effect);
    // Unlike the others, these two end with `pass` unless they say `pipe`.
    const Control control = parse_control(arguments, effect);
    return control == Control::Absent ? Control::Final : control;
  }
  arguments.take_exact("gact");
  const Control control = parse_control(arguments, effect);
  if (control == Control::Absent) arguments.refuse_next("an action");
  return control;
}

// These only concern the kernel's own books.
void skip_action_options(Arguments& arguments) {
  for (;;) {
    if (arguments.take_exact("index") || arguments.take_exact("cookie") || arguments.take_exact("hw_stats")) {
      arguments.next("a value");
    } else if (!arguments.take_exact("no_percpu") && !arguments.take_exact("skip_hw") &&
               !arguments.take_exact("skip_sw")) {
      return;
    }
  }
}

}  // namespace

void parse_effect(Arguments& arguments, Effect& effect) {
  Effect unreached{.edits = {.any = true}};
  bool ended = false;
  do {
    arguments.take_exact("action");
    if (ended) arguments.warn("an earlier action is final, so tc never runs this one");
    ended |= parse_one_action(arguments, ended ? unreached : effect) == Control::Final;
    skip_action_options(arguments);
  } while (!arguments.empty() && arguments.peek() != "flowid" && arguments.peek() != "classid");
}

bool parse_shared_option(Arguments& arguments, Filter& filter) {
  if (arguments.take("classid") || arguments.take("flowid")) {
    arguments.class_id();
    filter.u32.is_terminal = true;
  } else if (arguments.take("action") || arguments.peek() == "police") {
    parse_effect(arguments, filter.effect);
    filter.u32.is_terminal = true;
  } else if (arguments.take_exact("indev")) {
    filter.in_device = arguments.next("a device");
  } else {
    return arguments.take("skip_hw") || arguments.take("skip_sw");
  }
  return true;
}

}  // namespace weir::tc
