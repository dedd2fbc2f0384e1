#include "weir/modules/fragments/matcher.h"

#include <netinet/ip.h>

#include "weir/packet/header_editor.h"
#include "weir/packet/ipv6_extensions.h"
#include "weir/packet/link_header.h"
#include "weir/packet/parser.h"

namespace weir::fragments {
namespace {

constexpr uint32_t kTransportTags = tag::kProtocol | tag::kPorts | tag::kTcp | tag::kIcmp;

PacketMask differing(const Matches& one, const Matches& other, PacketMask packets) {
  PacketMask found = one.decided ^ other.decided;
  for (const unsigned i : Bits(packets)) found |= PacketMask{one.rule[i] != other.rule[i]} << i;
  for (const unsigned i : Bits(packets & one.decided & other.decided))
    found |= PacketMask{one.verdict[i] != other.verdict[i]} << i;
  return found & packets;
}

PacketMask with_rule(const Matches& found, PacketMask packets) {
  return packets & (~packets_with(found.rule, kNoRule) | found.decided);
}

void take_over(Matches& to, const Matches& from, PacketMask packets) {
  for (const unsigned i : Bits(packets)) to.rule[i] = from.rule[i];
  for (const unsigned i : Bits(packets & from.decided)) to.verdict[i] = from.verdict[i];
  to.decided = (to.decided & ~packets) | (from.decided & packets);
}

// The IP headers of a later fragment.
uint32_t headers_of(const HeaderEditor& packet) {
  const uint8_t* const ip = packet.network();
  return packet.is_ipv6() ? walk_extensions(ip, packet.readable_size()).size : (ip[0] & 0xfU) * 4;
}

}  // namespace

void Matcher::amend(const Classifier& classifier, Burst& burst, PacketMask later, Matches& found) noexcept {
  classifier_ = &classifier;
  burst_ = &burst;
  if (const std::optional<KeyUse> use = classifier.key_use()) return amend_by_key(*use, later, found);
  for (const unsigned i : Bits(later)) {
    if (burst.offsets[i].network + 60U > kLongestHeaders) later &= ~just_packet(i);
  }
  amend_by_bytes(later, found);
}

// The likeness keeps the fragment's own ip_flags, so no rule on those gets it by mistake.
void Matcher::amend_by_key(const KeyUse& use, PacketMask later, Matches& found) noexcept {
  const bool reads_flags = (use.bits[kWordTag] & (tag::kFragment | tag::kFirstFragment)) != 0 ||
                           (use.bits[kWordIpMore] & ip_more::kLastFragment) != 0;
  const bool reads_lengths = use.bits[kWordLength] != 0 || use.bits[kWordIp] >> 16 != 0;
  if (!reads_lengths && (use.bits[kWordTag] & kTransportTags) == 0) return;
  ask_about_keys(later, {Body::First, false}, first_);
  later = differing(first_, found, later);
  if (reads_flags && reads_lengths) {
    ask_about_keys(with_rule(first_, later), {Body::First, true}, other_);
    const PacketMask named = differing(first_, other_, with_rule(first_, later));
    ask_about_keys(named, {Body::First, false, true}, other_);
    take_over(first_, other_, named);
  }
  if (reads_flags) {
    ask_about_keys(with_rule(found, later), {Body::Own, true}, other_);
    later &= ~differing(found, other_, with_rule(found, later));
  }
  take_over(found, first_, later);
}

void Matcher::ask_about_keys(PacketMask packets, Likeness likeness, Matches& answer) noexcept {
  constexpr KeyWord kChanged[] = {kWordTag, kWordIpMore, kWordIp, kWordLength};
  answer.decided = 0;
  if (packets == 0) return;
  auto& word = burst_->key.word;
  uint32_t own[kMaxBurst][std::size(kChanged)];
  for (const unsigned i : Bits(packets)) {
    for (size_t each = 0; each < std::size(kChanged); ++each) own[i][each] = word[kChanged[each]][i];
    if (likeness.body == Body::First) {
      const FirstFragment& first = burst_->firsts[i];
      if (!likeness.own_length) {
        const uint32_t size =
            std::min<uint32_t>(headers_of(HeaderEditor(*burst_, i)) + first.size, UINT16_MAX);
        word[kWordIp][i] = size << 16 | (word[kWordIp][i] & 0xffff);
        word[kWordLength][i] = burst_->offsets[i].network + size;
      }
      word[kWordTag][i] = (word[kWordTag][i] & ~kTransportTags) | (first.tags & kTransportTags);
      word[kWordPorts][i] = first.ports();
      word[kWordTransport][i] =
          first.has(tag::kTcp) ? load_be16(first.start + 12) & 0xfff : load_be16(first.start);
    }
    if (!likeness.whole) continue;
    word[kWordTag][i] &= ~tag::kFragment;
    word[kWordIpMore][i] &= ~ip_more::kLastFragment;
  }
  classifier_->classify(*burst_, packets, answer);
  for (const unsigned i : Bits(packets)) {
    for (size_t each = 0; each < std::size(kChanged); ++each) word[kChanged[each]][i] = own[i][each];
  }
}

// Here a rule on ports may have read the fragment's payload for a header, and "not port 53" takes every later
// fragment. Neither names fragments: such a rule also takes a whole packet, with one of three payloads.
void Matcher::amend_by_bytes(PacketMask later, Matches& found) noexcept {
  ask_about_frames(later, {Body::First, false}, first_);
  later = differing(first_, found, later);
  ask_about_frames(later, {Body::First, true}, other_);
  later &= ~(differing(first_, other_, later) & with_rule(first_, later));
  PacketMask named = with_rule(found, later);
  for (const Body body : {Body::Own, Body::Zeros, Body::Ones}) {
    ask_about_frames(named, {body, true}, other_);
    named = differing(found, other_, named);
  }
  take_over(found, first_, later & ~named);
}

void Matcher::ask_about_frames(PacketMask packets, Likeness likeness, Matches& answer) noexcept {
  answer.decided = 0;
  answer.trial = true;
  if (packets == 0) return;
  likenesses_.size = burst_->size;
  likenesses_.in_port = burst_->in_port;
  likenesses_.queue = burst_->queue;
  for (const unsigned i : Bits(packets)) write_likeness(i, likeness);
  // A made-up transport header may be malformed, and the classifier then finds none.
  Malformed causes[kMaxBurst];
  parse_burst(likenesses_, packets, classifier_->words_read(), causes);
  classifier_->classify(likenesses_, packets, answer);
}

// It has the fragment's addresses as they are now, and is cut short like a capture.
void Matcher::write_likeness(unsigned i, Likeness likeness) noexcept {
  const HeaderEditor packet(*burst_, i);
  const FirstFragment& first = burst_->firsts[i];
  const uint32_t network = burst_->offsets[i].network;
  const uint32_t own_headers = headers_of(packet);
  const uint32_t size = likeness.body == Body::Own ? packet.ip_size() - own_headers : first.size;
  uint8_t* const ip = frames_[i] + network;
  uint32_t headers = packet.is_ipv6() ? kIpv6HeaderSize : own_headers;
  std::memcpy(frames_[i], burst_->data[i], network + headers);
  if (!packet.is_ipv6()) {
    store_be16(ip + 2, headers + size);
    store_be16(ip + 6, (load_be16(ip + 6) & IP_DF) | (likeness.whole ? 0 : IP_MF));
  } else {
    ip[6] = first.tags & tag::kProtocol;
    if (!likeness.whole) {
      store_be32(ip + headers, uint32_t{ip[6]} << 24 | 1);
      std::memcpy(ip + headers + 4, packet.network() + own_headers - 4, 4);
      ip[6] = IPPROTO_FRAGMENT;
      headers += 8;
    }
    store_be16(ip + 4, headers - kIpv6HeaderSize + size);
  }
  mend_pppoe_length(frames_[i], burst_->offsets[i], headers + size);
  uint32_t kept = std::min(size, FirstFragment::kMostKept);
  if (likeness.body == Body::First) {
    std::memcpy(ip + headers, first.start, kept);
  } else if (likeness.body == Body::Own) {
    kept = std::min(kept, packet.readable_size() - own_headers);
    std::memcpy(ip + headers, packet.network() + own_headers, kept);
  } else {
    std::memset(ip + headers, likeness.body == Body::Ones ? 0xff : 0, kept);
  }
  likenesses_.set_frame(i, frames_[i], network + headers + kept, network + headers + size);
  for (const unsigned word : Bits(kNoteWords)) likenesses_.key.word[word][i] = burst_->key.word[word][i];
}

}  // namespace weir::fragments
