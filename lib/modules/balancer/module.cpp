#include "weir/pipeline/module.h"
#include <algorithm>
#include "weir/config/file_section.h"
#include "weir/modules/balancer/balancer_daemon.h"
#include "weir/modules/balancer/saved_services.h"
#include "weir/modules/balancer/service_text.h"

namespace weir {
namespace {

using balance::BalancerSpec;

const BalancerSpec& balancer_spec(const Layout& layout) { return layout.settings.get<BalancerSpec>(); }

void read_services(const Node& value, const FileReading& file) {
  BalancerSpec& spec = file.config.layout.settings.edit<BalancerSpec>();
  bool wants_mistakes = true;
  for (const Member& member : service_declarations(value)) {
    // A bad service keeps its name, so that the rules which use it are not blamed too.
    balance::ServiceSpec service{.name = std::string(member.key.text()), .table_size = 0};
    try {
      if (wants_mistakes) service = read_service(member, file.config.file.parent_path());
    } catch (const InputError& error) {
      wants_mistakes = file.note(error);
    }
    spec.services.push_back(std::move(service));
  }
  finish_services(value, spec);
}

constexpr FileSection kServicesSection{
    .key = "services",
    .read = read_services,
    .print = [](const Config& config) { return print_balancer(balancer_spec(config.layout)); },
    .differs =
        [](const Layout& now, const Layout& next) {
          return balancer_spec(now).services != balancer_spec(next).services;
        }};

constexpr FileSection kBalancerSection{
    .key = "balancer",
    .read =
        [](const Node& value, const FileReading& file) {
          file.config.layout.settings.edit<BalancerSpec>().settings = read_balancer_settings(value);
        },
    .differs =
        [](const Layout& now, const Layout& next) {
          return balancer_spec(now).settings != balancer_spec(next).settings;
        }};

}  // namespace

Module balancer_module() {
  return {.name = "balancer",
          .actions = {&balance_type()},
          .sections = {&kServicesSection, &kBalancerSection},
          .make_policy_part = make_part<balance::Balancer>,
          .make_daemon_part = make_part<balance::BalancerDaemon>,
          .make_saved_part = make_part<balance::SavedServices>};
}

}  // namespace weir
