#include "bench/ovs_daemons.h"

namespace weir::bench {

OvsDaemons::OvsDaemons(const std::vector<std::string>& settings) {
  using Words = std::vector<std::string>;
  for (const char* name : {"OVS_RUNDIR=", "OVS_DBDIR=", "OVS_LOGDIR=", "OVS_SYSCONFDIR="})
    environment_.push_back(name + home_.path());
  // Not every kernel loads libxdp's dispatcher, and one program is quicker without it.
  environment_.emplace_back("LIBXDP_SKIP_DISPATCHER=1");
  run({"ovsdb-tool", "create"});
  database_.emplace(Words{"ovsdb-server", "--remote=punix:db.sock"}, "", environment_);
  Words init = {"ovs-vsctl", "--retry", "--timeout=20", "--no-wait", "init"};
  for (const std::string& setting : settings)
    init.insert(init.end(), {"--", "set", "Open_vSwitch", ".", "other_config:" + setting});
  run(init);
  daemon_.emplace(Words{"ovs-vswitchd", "--disable-system", "--pidfile", "-vconsole:warn"}, "", environment_);
  run({"ovs-vsctl", "--timeout=20", "add-br", "bench", "--", "set", "bridge", "bench", "datapath_type=netdev",
       "fail_mode=secure"});
}

OvsDaemons::Answer OvsDaemons::run(const std::vector<std::string>& command, std::string_view input) const {
  Child tool(command, input, environment_);
  const double seconds = tool.wait();
  return {seconds, tool.output()};
}

}  // namespace weir::bench
