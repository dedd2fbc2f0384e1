#include "weir/pipeline/grace.h"

#include <rte_rcu_qsbr.h>

#include "weir/base/error.h"

namespace weir {
namespace {

rte_rcu_qsbr* qsbr_in(const ZeroedBlock& memory) { return reinterpret_cast<rte_rcu_qsbr*>(memory.data()); }

}  // namespace

GracePeriods::GracePeriods(unsigned workers) : memory_(rte_rcu_qsbr_get_memsize(workers)) {
  if (rte_rcu_qsbr_init(qsbr_in(memory_), workers) != 0) throw Error("a policy needs at least one worker");
  for (unsigned worker = 0; worker < workers; ++worker)
    rte_rcu_qsbr_thread_register(qsbr_in(memory_), worker);
}

void GracePeriods::enter(unsigned worker) noexcept { rte_rcu_qsbr_thread_online(qsbr_in(memory_), worker); }
void GracePeriods::leave(unsigned worker) noexcept { rte_rcu_qsbr_thread_offline(qsbr_in(memory_), worker); }

GracePeriods::Token GracePeriods::start() noexcept { return rte_rcu_qsbr_start(qsbr_in(memory_)); }
bool GracePeriods::has_passed(Token token) noexcept {
  return rte_rcu_qsbr_check(qsbr_in(memory_), token, false) == 1;
}

}  // namespace weir
