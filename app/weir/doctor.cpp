#include <fmt/core.h>

#include "command.h"
#include "console.h"
#include "offline_policy.h"
#include "weir/base/text.h"
#include "weir/control/control_socket.h"
#include "weir/netdev/doctor/diagnosis.h"

namespace weir::app {
namespace {

doctor::Cpus lcores_wanted(const Arguments& arguments) {
  if (!arguments.has("lcores")) return {};
  if (auto cpus = doctor::parse_cpus(arguments.get("lcores"))) return std::move(*cpus);
  throw InputError(fmt::format("weir doctor: --lcores cannot be {}; expected a list of CPUs, such as 0,2-5",
                               quote_for_message(arguments.get("lcores"))));
}

bool lacks_group(const std::string& name) {
  try {
    if (!name.empty()) ControlSocket::find_group(name);
    return false;
  } catch (const InputError&) {
    return true;
  }
}

void run_doctor(const Arguments& arguments) {
  doctor::Cpus lcores = lcores_wanted(arguments);
  // Some mistakes show only in a commit. The policy goes at once, as the trial needs a process with one
  // thread.
  const Config config = OfflinePolicy(arguments.words[0]).config;
  doctor::HostFacts host = doctor::examine_host(config.ports);
  if (lacks_group(config.control.group)) host.missing_group = config.control.group;
  const std::vector<doctor::Finding> findings =
      doctor::diagnose(host, {arguments.words[0], config.control.run, std::move(lcores)});
  print_data(arguments.has("json") ? doctor::findings_json(findings) : doctor::findings_text(findings));
  if (doctor::count_findings(findings, doctor::Level::Fail) != 0)
    throw Error("this host is not ready for " + arguments.words[0]);
}

}  // namespace

Command doctor_command() {
  return {
      .name = "doctor",
      .synopsis = "FILE [--lcores LIST] [--json]",
      .summary = "check that this host is ready for a rule file",
      .details =
          "Checks the kernel, privileges, memory, CPUs and each port's interface, and prints the command\n"
          "that mends each fault. It changes nothing. Run it as the user who will run weir.\n"
          "Exits with 0 if weir can run, warnings or not, with 1 if it cannot, and with 2 if the file\n"
          "has a mistake.",
      .fewest_words = 1,
      .most_words = 1,
      .options = {{"lcores", "LIST", "the CPUs that `-l` will give weir; some are proposed if left out"},
                  {"json", nullptr, "print the findings as JSON"}},
      .run = run_doctor};
}

}  // namespace weir::app
