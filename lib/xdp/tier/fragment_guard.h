#pragma once

#include "weir/packet/match.h"
#include "weir/xdp/tier/effect.h"

namespace weir::tier {

// Finds the rules that XDP may apply to fragments. Workers give a later fragment its first one's ports and
// length, which XDP does not know. So a rule that reads those leaves all fragments to the workers, and so
// does any rule behind it, unless both drop.
class FragmentGuard {
 public:
  struct Verdict {
    bool leaves_fragments = false;
    bool leaves_hidden_protocols = false;
    bool leaves_first_fragments = false;
  };

  // `read` has the fields that enforcing rules read. Where the workers follow fragments they also look for
  // overlaps, so then XDP passes none.
  explicit FragmentGuard(FieldBits read)
      : workers_follow_((read & kTransportFields) != 0),
        workers_follow_protocols_((read & bit_of(Field::IpProto)) != 0) {}

  // For each rule in turn.
  Verdict add(ByteView match, XdpAction action) {
    const FieldBits fields = fields_read_by(match);
    const bool reads_first =
        (fields & (kTransportFields | bit_of(Field::PktLen) | bit_of(Field::IpLen))) != 0;
    const bool reads_protocol = (fields & bit_of(Field::IpProto)) != 0;
    const bool drops = action == XdpAction::Drop;
    return {first_.add(reads_first, drops) || (workers_follow_ && action == XdpAction::Pass),
            protocol_.add(reads_protocol, drops) || (workers_follow_protocols_ && action == XdpAction::Pass),
            place_.add((fields & bit_of(Field::IpFlags)) != 0 && tells_fragments_apart(match), drops)};
  }

 private:
  static constexpr FieldBits kTransportFields = bit_of(Field::SrcPort) | bit_of(Field::DstPort) |
                                                bit_of(Field::TcpFlags) | bit_of(Field::IcmpType) |
                                                bit_of(Field::IcmpCode);

  static bool tells_fragments_apart(ByteView match) {
    Term term;
    for (TermReader reader(match); reader.next(term);) {
      if (term.field != Field::IpFlags) continue;
      for (const unsigned middle : {unsigned{kFlagFragment}, unsigned{kFlagFragment | kFlagDontFragment}}) {
        const bool holds = term.holds(middle);
        if (term.holds(middle | kFlagFirstFragment) != holds ||
            term.holds(middle | kFlagLastFragment) != holds)
          return true;
      }
    }
    return false;
  }

  // The rules so far that read one thing that XDP does not know.
  struct Doubt {
    bool add(bool reads, bool drops) {
      const bool in_doubt = reads || may_let_by || (may_drop && !drops);
      (drops ? may_drop : may_let_by) |= reads;
      return in_doubt;
    }
    bool may_drop = false;
    bool may_let_by = false;
  };

  const bool workers_follow_;
  const bool workers_follow_protocols_;
  Doubt first_;
  Doubt protocol_;
  Doubt place_;
};

}  // namespace weir::tier
