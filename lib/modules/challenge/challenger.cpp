#include "weir/modules/challenge/challenger.h"
#include "weir/packet/link_header.h"

namespace weir::challenge {
namespace {

// The TCP segments whose flags under `mask` are `wanted`.
PacketMask segments_with(const Burst& burst, uint32_t wanted, uint32_t mask) {
  const auto spread = [](uint32_t value) { return _mm_set1_epi32(static_cast<int>(value)); };
  return packets_by_sign([&](unsigned at) {
    const auto four = [&](KeyWord word) {
      return _mm_loadu_si128(reinterpret_cast<const __m128i*>(burst.key.word[word] + at));
    };
    return _mm_cmpeq_epi32((four(kWordTag) & spread(tag::kTcp)) | (four(kWordTransport) & spread(mask)),
                           spread(tag::kTcp | wanted));
  });
}

PacketMask syns_of(const Burst& burst) { return segments_with(burst, TH_SYN, TH_SYN | TH_ACK); }

// The IPv4 packets of which is_one_host holds for both addresses.
PacketMask between_ipv4_hosts(const Arrivals::KeyColumn* words) {
  return packets_by_sign([&](unsigned at) {
    const auto four = [&](KeyWord word) {
      return _mm_loadu_si128(reinterpret_cast<const __m128i*>(words[word] + at));
    };
    const auto is_host = [&](KeyWord word) {
      const __m128i first = _mm_srli_epi32(four(word), 24);
      return _mm_cmpgt_epi32(first, _mm_setzero_si128()) & _mm_cmplt_epi32(first, _mm_set1_epi32(224)) &
             ~_mm_cmpeq_epi32(first, _mm_set1_epi32(127));
    };
    const __m128i is_ipv4 = _mm_cmpeq_epi32(four(kWordTag) & _mm_set1_epi32(tag::kIpv6), _mm_setzero_si128());
    return is_ipv4 & is_host(kWordSrc0) & is_host(kWordDst0);
  });
}

// The first of `packets` that a bucket of `rate` a second pays for.
PacketMask pay_for(PacketMask packets, TokenBucket& bucket, uint64_t rate, Moment now) {
  if (packets == 0 || rate == 0) return 0;
  const Ticks cost = kTicksPerSecond / rate;
  const uint64_t wanted = std::popcount(packets);
  uint64_t paid = bucket.update([&](Ticks& full_at) {
    const Ticks owed = std::min(full_at - std::min(full_at, now.ticks), cost * rate);
    const uint64_t count = std::min(wanted, (cost * rate - owed) / cost);
    if (count != 0) full_at = now.ticks + owed + count * cost;
    return count;
  });
  if (paid == wanted) return packets;
  PacketMask rest = packets;
  for (; paid != 0; --paid) rest &= rest - 1;
  return packets & ~rest;
}

}  // namespace

Challenger::Challenger(const Cookies::Key& key, std::chrono::steady_clock::time_point start)
    : start_(start), cookies_(key) {
  std::copy_n(frames_, kMaxBurst, answers_.data);
}

void Challenger::begin(const Burst& burst, const Settings& settings, Shared& shared) noexcept {
  burst_ = &burst;
  settings_ = &settings;
  shared_ = &shared;
}

// Calls visit(some, their time). Live packets all came just now, and those of a capture each have their own.
template <class Visit>
void Challenger::for_each_moment(PacketMask packets, Visit visit) const noexcept {
  const uint64_t* const times = burst_->nanoseconds;
  while (packets != 0) {
    const unsigned first = *Bits(packets);
    const PacketMask some = times != nullptr ? just_packet(first) : packets;
    packets &= ~some;
    visit(some, Moment(times != nullptr
                           ? times[first]
                           : std::chrono::nanoseconds(std::chrono::steady_clock::now() - start_).count()));
  }
}

void Challenger::read_sequences(PacketMask segments) noexcept {
  const Burst& burst = *burst_;
  for (const unsigned i : Bits(segments))
    sequences_[i] = load_be32(burst.data[i] + burst.offsets[i].transport + 4);
}

void Challenger::note(Event event, PacketMask packets) noexcept {
  counts_[static_cast<size_t>(event)].add(std::popcount(packets));
}

void Challenger::before_stages(PacketMask packets, Drops& drops) noexcept {
  arrivals_.note(*burst_);
  arrived_syns_ = packets & syns_of(*burst_);
  for_each_moment(packets & segments_with(*burst_, TH_RST, TH_RST | TH_SYN),
                  [&](PacketMask some, Moment now) {
                    for (const unsigned i : Bits(take_answers(some, now)))
                      drops.add(i, DropCause::CookieReset);
                  });
}

// A tunnel may hold a SYN, but no rewrite makes one.
void Challenger::before_action(PacketMask packets, ActionType::Effect effect, bool /*leaving*/) noexcept {
  arrivals_.before_action(*burst_, effect == ActionType::Effect::Rewrites ? packets & arrived_syns_ : packets,
                          effect);
}

PacketMask Challenger::take_answers(PacketMask resets, Moment now) noexcept {
  read_sequences(resets);
  const PacketMask answers = cookies_.check(arrivals_.words(), resets, sequences_, now);
  shared_->table.locate(arrivals_.words(), answers, sources_);
  for (const unsigned i : Bits(answers)) sources_[i].record(Standing::Proven, now);
  note(Event::Answered, answers);
  return answers;
}

void Challenger::screen(PacketMask packets, Threshold& threshold, ActionRun& run) noexcept {
  for_each_moment(packets & syns_of(*burst_), [&](PacketMask syns, Moment now) {
    if (!threshold.is_exceeded(std::popcount(syns), now)) return;
    // A source is known by the address that it sent from, whatever NAT has made of that.
    const PacketMask unwrapped = syns & arrivals_.rewrapped();
    read_sequences(syns);
    PacketMask drafted = 0;
    if (run.monitor) {
      shared_->table.locate(arrivals_.words(), syns & ~unwrapped, sources_);
    } else {
      drafted = locate_and_draft(syns & ~unwrapped, now);
    }
    PacketMask strangers = find_strangers(arrivals_.words(), syns & ~unwrapped, now, run.monitor);
    if (unwrapped != 0) {
      shared_->table.locate(burst_->key.word, unwrapped, sources_);
      strangers |= find_strangers(burst_->key.word, unwrapped, now, run.monitor);
    }
    fill_entries(run.drops.cause, strangers, DropCause::Challenged);
    run.drops.packets |= strangers;
    if (!run.monitor) send_challenges(strangers, drafted, now);
  });
}

// Writes the challenges while the sources' lines come from memory, and so before it is known who needs one.
// In a flood nearly all do. Returns the SYNs that may be answered.
PacketMask Challenger::locate_and_draft(PacketMask syns, Moment now) noexcept {
  const Arrivals::KeyColumn* const words = arrivals_.words();
  const SourceTable& table = shared_->table;
  PacketMask answerable = find_answerable(syns);
  if (answerable != 0) cookies_.prepare(words, answerable, now);
  for (unsigned first = 0; first < kMaxBurst && syns >> first != 0; first += 4) {
    const PacketMask four = PacketMask{0xf} << first;
    if ((syns & four) == 0) continue;
    table.locate(words, syns & four, sources_);
    const Cookies::Numbers numbers = cookies_.for_syns(first, sequences_);
    const Ipv4SynAcks ipv4(words, first, numbers);
#pragma GCC unroll 4
    for (unsigned lane = 0; lane < 4; ++lane) {
      const unsigned i = first + lane;
      if ((answerable & just_packet(i)) == 0) continue;
      const std::span<const uint8_t> link = arrivals_.link_header(*burst_, i);
      if (((link[0] | link[ether::kMacSize]) & 1) != 0) [[unlikely]]
        answerable &= ~just_packet(i);
      const bool is_ipv6 = (words[kWordTag][i] & tag::kIpv6) != 0;
      uint8_t* const ip = write_link_header(frames_[i], link);
      is_ipv6 ? write_ipv6_syn_ack(ip, words, i, numbers.sequence[lane], numbers.acknowledged[lane])
              : ipv4.write(ip, lane);
      const uint32_t size = is_ipv6 ? kIpv6SynAckSize : kIpv4SynAckSize;
      answers_.length[i] = answers_.key.word[kWordLength][i] = link.size() + size;
      if (const HeaderOffsets offsets = burst_->offsets[i]; offsets.encapsulation != 0) [[unlikely]] {
        if (is_labelled(burst_->data[i], offsets)) answerable &= ~just_packet(i);
        mend_pppoe_length(
            frames_[i],
            {.network = static_cast<uint16_t>(link.size()), .encapsulation = offsets.encapsulation}, size);
      }
    }
  }
  return answerable;
}

// Returns the SYNs that may not go on. Their sources have been located.
PacketMask Challenger::find_strangers(const Arrivals::KeyColumn* words, PacketMask syns, Moment now,
                                      bool monitor) noexcept {
  const auto remember = static_cast<uint32_t>(settings_->remember.count());
  PacketMask proven = 0;
  PacketMask repeated_before = 0;
  PacketMask repeating = 0;
  for (const unsigned i : Bits(syns)) {
    const Source source = sources_[i];
    const Standing standing = source.standing(now, remember);
    if (standing != Standing::Unknown) {
      (standing == Standing::Proven ? proven : repeated_before) |= just_packet(i);
    } else if (!monitor && source.is_repeat(words[kWordDst0][i], words[kWordPorts][i], sequences_[i], now)) {
      repeating |= just_packet(i);
    }
  }
  if (monitor) return syns & ~proven & ~repeated_before;

  // Each SYN of such a source is paid for, or a forger could repeat one and then flood from its address.
  const PacketMask trusted = pay_for(repeating | repeated_before, shared_->repeats, settings_->repeats, now);
  for (const unsigned i : Bits(trusted & repeating)) sources_[i].record(Standing::Repeated, now);
  note(Event::Proven, proven);
  note(Event::Repeated, trusted);
  return syns & ~proven & ~trusted;
}

// As may_answer, but by what the packet was when it came, and without its MAC addresses.
PacketMask Challenger::find_answerable(PacketMask syns) const noexcept {
  const Arrivals::KeyColumn* const words = arrivals_.words();
  PacketMask answerable = syns & ~arrivals_.rewrapped() & ~segments_with(*burst_, TH_RST, TH_RST);
  const PacketMask plain = between_ipv4_hosts(words);
  for (const unsigned i : Bits(answerable & ~plain)) {
    const auto is_host = [&](KeyWord first) {
      return is_one_host({words[first][i], words[first + 2][i], words[first + 4][i], words[first + 6][i]},
                         (words[kWordTag][i] & tag::kIpv6) != 0);
    };
    if (!is_host(kWordSrc0) || !is_host(kWordDst0)) answerable &= ~just_packet(i);
  }
  return answerable;
}

void Challenger::send_challenges(PacketMask syns, PacketMask drafted, Moment now) noexcept {
  const Ticks cost = kTicksPerSecond / settings_->per_source;
  const Ticks depth = cost * settings_->per_source;
  const PacketMask answerable = syns & drafted;
  PacketMask over = 0;
  for (const unsigned i : Bits(answerable)) {
    if (!sources_[i].may_challenge(now, cost, depth)) over |= just_packet(i);
  }
  const PacketMask sent = pay_for(answerable & ~over, shared_->challenges, settings_->pps, now);
  note(Event::Unanswerable, syns & ~answerable);
  note(Event::Limited, answerable & ~sent);
  if (sent == 0) return;

  answers_.size = burst_->size;
  answers_.in_port = burst_->in_port;
  if (burst_->copies != nullptr) burst_->copies->send_answers(answers_, sent);
  note(Event::Sent, sent);
}

}  // namespace weir::challenge
