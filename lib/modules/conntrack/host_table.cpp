#include "weir/modules/conntrack/host_table.h"

#include <bit>
#include <ctime>

#include "weir/base/keyed_hash.h"
#include "weir/packet/ct_state.h"

namespace weir::conntrack {
namespace {

static_assert(WEIR_CT_NEW == ct::kNew && WEIR_CT_ESTABLISHED == ct::kEstablished &&
              WEIR_CT_RELATED == ct::kRelated && WEIR_CT_REPLY == ct::kReply &&
              WEIR_CT_INVALID == ct::kInvalid && WEIR_CT_TRACKED == ct::kTracked);
static_assert(WEIR_KIND_IPV6 == Tuple::kIpv6 && WEIR_KIND_QUERY == Tuple::kQuery &&
              WEIR_KIND_ANSWER == Tuple::kAnswer && WEIR_KIND_TIMESTAMP == Tuple::kTimestamp);
static_assert(WEIR_TIMEOUTS == kTimeouts && sizeof(weir_connections_value) % 64 == 0);

constexpr uint64_t kNanosecondsInSecond = 1'000'000'000;

weir_tuple kernel_tuple(const Tuple& tuple) {
  weir_tuple made{.parts = {.ports = tuple.ports, .kind = tuple.kind}};
  for (unsigned part = 0; part < 4; ++part) {
    made.parts.addresses[2 * part] = tuple.addresses[part] >> 32;
    made.parts.addresses[2 * part + 1] = static_cast<uint32_t>(tuple.addresses[part]);
  }
  return made;
}

Tuple own_tuple(const weir_tuple& tuple) {
  Tuple made{.ports = tuple.parts.ports, .kind = tuple.parts.kind};
  for (unsigned part = 0; part < 4; ++part)
    made.addresses[part] =
        uint64_t{tuple.parts.addresses[2 * part]} << 32 | tuple.parts.addresses[2 * part + 1];
  return made;
}

// Just enough for a listing to name the state.
Progress progress_in(weir_timeout timeout) {
  using namespace progress;
  if (timeout == WEIR_TCP_OPENING || timeout == WEIR_UNANSWERED) return 0;
  return kAnswered | kConfirmed |
         (timeout == WEIR_TCP_CLOSING  ? kFin
          : timeout == WEIR_TCP_CLOSED ? kReset
                                       : 0);
}

}  // namespace

size_t HostTable::values_for(size_t connections) {
  return 1 + std::bit_ceil((connections + WEIR_CONNECTION_WAYS - 1) / WEIR_CONNECTION_WAYS);
}

HostTable::HostTable(std::span<weir_connections_value> values, std::chrono::nanoseconds clock_lag)
    : values_(values), clock_lag_(clock_lag) {
  // The connections that an earlier weir's workers had went with it.
  head().workers_track = 0;
  if (head().created != 0) return;
  fill_with_secret(std::as_writable_bytes(std::span(head().secret)));
  head().bucket_mask = values.size() - 2;
}

uint64_t HostTable::kernel_time() const noexcept {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * kNanosecondsInSecond + now.tv_nsec - clock_lag_.count();
}

uint32_t HostTable::state_of(const Reading& reading) const noexcept {
  const weir_tuple tuple = kernel_tuple(reading.tuple);
  const uint64_t hash = weir_tuple_hash(&tuple, head().secret);
  for (const unsigned choice : {0, 1}) {
    const weir_bucket& bucket = values_[weir_bucket_place(hash, choice, head().bucket_mask)].bucket;
    const unsigned way = weir_find_mark(&bucket, weir_tuple_mark(hash));
    if (way == WEIR_CONNECTION_WAYS || !weir_is_same_tuple(&bucket.ways[way].tuple, &tuple)) continue;
    if (bucket.expires[way] <= kernel_time()) return 0;
    const Segment& own = reading.segment;
    const weir_segment segment{own.flags, own.sequence, own.acknowledged, own.length};
    const uint32_t state =
        weir_state_of_member(&bucket.ways[way], bucket.classes[way], &segment, reading.shape == Shape::Error);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return __atomic_load_n(&bucket.marks[way], __ATOMIC_RELAXED) == weir_tuple_mark(hash) ? state : 0;
  }
  return 0;
}

void HostTable::note_worker_connection() noexcept {
  if (__atomic_load_n(&head().workers_track, __ATOMIC_RELAXED) == 0)
    __atomic_store_n(&head().workers_track, 1, __ATOMIC_SEQ_CST);
}

void HostTable::configure(const Settings& settings) noexcept {
  head().tcp_pickup = settings.tcp_pickup ? 1 : 0;
  for (unsigned kind = 0; kind < kTimeouts; ++kind)
    __atomic_store_n(&head().timeouts[kind], settings.seconds[kind] * kNanosecondsInSecond, __ATOMIC_RELAXED);
}

void HostTable::for_each_way(
    Tick now, const std::function<void(weir_bucket&, unsigned, const Connection&)>& visit) const {
  const uint64_t time = kernel_time();
  for (weir_connections_value& value : values_.subspan(1)) {
    weir_bucket& bucket = value.bucket;
    for (unsigned way = 0; way < WEIR_CONNECTION_WAYS; ++way) {
      if (bucket.marks[way] % 2 == 0 || bucket.expires[way] <= time) continue;
      const weir_connection& entry = bucket.ways[way];
      const Tuple first = entry.host_opened != 0 ? own_tuple(entry.tuple).inverse() : own_tuple(entry.tuple);
      const auto left =
          static_cast<Tick>((bucket.expires[way] - time) * kTicksInSecond / kNanosecondsInSecond);
      visit(bucket, way,
            {first, first.inverse(), progress_in(weir_timeout_of(&entry, bucket.classes[way])), now + left});
    }
  }
}

void HostTable::for_each(Tick now, const std::function<void(const Connection&)>& visit) const {
  for_each_way(now, [&](weir_bucket&, unsigned, const Connection& connection) { visit(connection); });
}

size_t HostTable::flush(const std::function<bool(const Connection&)>& filter) {
  size_t count = 0;
  for_each_way(0, [&](weir_bucket& bucket, unsigned way, const Connection& connection) {
    uint32_t mark = bucket.marks[way];
    if (mark % 2 == 0 || !filter(connection) ||
        !std::atomic_ref(bucket.marks[way]).compare_exchange_strong(mark, WEIR_MARK_BUSY)) {
      return;
    }
    bucket.expires[way] = 0;
    std::atomic_ref(bucket.marks[way]).store(0);
    ++count;
  });
  return count;
}

HostFigures HostTable::figures() const {
  HostFigures figures{.size = (values_.size() - 1) * WEIR_CONNECTION_WAYS,
                      .created = head().created,
                      .evicted = head().evicted,
                      .refused = head().refused};
  const uint64_t time = kernel_time();
  for (const weir_connections_value& value : values_.subspan(1)) {
    for (const uint64_t expires : value.bucket.expires) figures.connections += expires > time ? 1 : 0;
  }
  return figures;
}

}  // namespace weir::conntrack
