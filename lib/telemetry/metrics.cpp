// What is exported. Dashboards and alerts depend on these names, so keep them.
#include "weir/telemetry/prometheus.h"

namespace weir::monitor {
namespace {

// clang-format off
constexpr Metric kMetrics[] = {
    {"build_info", "status[version=version]", "The version of weir."},
    {"uptime_seconds", "status/uptime_ms", "Time since the start."},
    {"policy_version", "status/policy_version", "Rises with every commit."},
    {"congested", "status/congested", "1 while a stalled worker holds changes back."},
    {"roll_back_seconds", "status/roll_back_in_ms", "Time left to confirm an apply; absent if none is waiting."},
    {"control_clients", "status/clients", "Connections to the control socket."},

    {"received_{}_total", "stats", "All that was received, with host traffic and early drops."},
    {"verdict_{}_total", "stats/verdicts/*verdict", "By final verdict."},
    {"default_{}_total", "stats/default", "What no rule decided."},
    {"malformed_{}_total", "stats/malformed/*cause", "What could not be parsed."},
    {"action_dropped_{}_total", "stats/drops/*cause", "Dropped by actions; part of the verdict drop."},
    {"copied_{}_total", "stats/copies", "Copies made by mirror and by forwarding to several ports."},
    {"xdp_dropped_{}_total", "stats/xdp", "Dropped in XDP; part of the verdict drop."},
    {"xdp_settled", "stats/xdp/settled", "1 if XDP has caught up with the last change."},

    {"flow_cache_hits_total", "stats/flow_cache/hits", "Packets that the flow cache answered."},
    {"flow_cache_misses_total", "stats/flow_cache/misses", "Packets that it was asked about in vain."},
    {"xdp_flow_{}_total", "stats/xdp_flows/verdicts/*verdict", "Handled by the flow table in XDP."},
    {"xdp_flows", "stats/xdp_flows/entries", "Flows in that table."},
    {"xdp_flows_capacity", "stats/xdp_flows/capacity", "Flows that it can hold."},
    {"xdp_flows_active", "stats/xdp_flows/active", "1 while it is in force."},
    {"xdp_flows_installed_total", "stats/xdp_flows/installed", "Flows that were put there."},
    {"xdp_flows_aged_total", "stats/xdp_flows/aged", "Flows that left it idle."},
    {"xdp_flows_voided_total", "stats/xdp_flows/voided", "Flows that a change took out of it."},
    {"xdp_flows_declined_total", "stats/xdp_flows/declined/*cause", "Busy flows that were left to the workers."},

    {"conntrack_connections", "stats/conntrack/connections", "Connections that are tracked."},
    {"conntrack_capacity", "stats/conntrack/size", "Connections that the table can hold."},
    {"conntrack_new", "stats/conntrack/new", "Connections that are not yet confirmed."},
    {"conntrack_new_budget", "stats/conntrack/budget", "How many of those there may be."},
    {"conntrack_created_total", "stats/conntrack/created", "Connections that were made."},
    {"conntrack_expired_total", "stats/conntrack/expired", "Connections that timed out."},
    {"conntrack_evicted_total", "stats/conntrack/evicted", "Connections that had to make room."},
    {"conntrack_flushed_total", "stats/conntrack/flushed", "Connections that were flushed."},
    {"conntrack_memory_bytes", "stats/conntrack/memory_bytes", "The table's memory."},

    {"service_ready", "services[service=name]/ready", "1 if the service is ready."},
    {"service_announced", "services[service=name]/announced", "1 while it is announced."},
    {"service_no_backend_packets_total", "services[service=name]/no_backend", "Packets that found no backend."},
    {"service_untracked_packets_total", "services[service=name]/untracked", "Packets that found the flow table full."},
    {"service_too_big_packets_total", "services[service=name]/icmp_sent", "Packets answered as too big."},
    {"backend_{}_total", "services[service=name]/backends[backend=address]", "Sent to the backend."},
    {"backend_state", "services[service=name]/backends[backend=address,state=state]", "1 for the state that it is in."},
    {"backend_weight", "services[service=name]/backends[backend=address]/weight", "Its weight."},

    {"stage_{}_total", "stats/stages[stage=name]", "What entered the stage."},
    {"stage_rules", "stats/stages[stage=name]/rules", "Rules in force."},
    {"rule_{}_total", "rules[stage=stage,rule=name]", "What the rule matched; only of the busiest rules."},
    {"rule_policed_{}_total", "rules[stage=stage,rule=name]/policed", "What exceeded the rule's police."},
    {"rules_not_exported", "rules_left_out", "Rules that have no series of their own."},
    {"set_entries", "sets[set=name]/entries", "Entries of the set's list."},
    {"set_changes", "sets[set=name]/changes", "Prefixes added or removed at run time."},

    {"port_info", "status/ports[port=name,iface=iface,device=device,driver=driver,mode=mode]", "How the port is bound."},
    {"port_up", "status/ports[port=name]/link_up", "1 if the link is up."},
    {"port_gone", "status/ports[port=name]/gone", "1 if the interface was deleted."},
    {"port_rx_{}_total", "stats/ports[port=name]/rx", "Received by the workers."},
    {"port_tx_{}_total", "stats/ports[port=name]/tx", "Sent."},
    {"port_host_{}_total", "stats/ports[port=name]/host", "Passed to the kernel by host."},
    {"port_unfiltered_{}_total", "stats/ports[port=name]/unfiltered", "From queues that are not bound."},
    {"port_lost_packets_total", "stats/ports[port=name]/losses/*cause", "Lost rather than dropped by a rule."},
    {"queue_rx_{}_total", "stats/ports[port=name]/queues[queue=id]/rx", "Received."},
    {"queue_tx_{}_total", "stats/ports[port=name]/queues[queue=id]/tx", "Sent."},
    {"queue_lost_packets_total", "stats/ports[port=name]/queues[queue=id]/losses/total", "Lost, for any cause."},
    {"buffers", "stats/buffers/*state", "Packet buffers."},
    {"workers_hung", "hung_workers", "Workers that have stopped polling."},
    {"worker_busy_seconds_total", "workers[worker=id]/busy_seconds", "Time spent on bursts that had packets."},

    {"state_failing", "status/state/failing", "1 while the state directory cannot be written."},
    {"state_journal_bytes", "status/state/journal_bytes", "The size of the journal."},
    {"state_queued_bytes", "status/state/queued_bytes", "What waits for the disk."},
    {"state_rewrites_total", "status/state/rewrites", "Times that the journal was written afresh."},
    {"state_aside_changes", "status/state/aside", "Saved changes that the rule file has no room for."},
};
// clang-format on

}  // namespace

std::span<const Metric> all_metrics() { return kMetrics; }

}  // namespace weir::monitor
