#pragma once

#include "weir/cls/stage.h"
#include "weir/packet/first_fragment.h"

namespace weir::fragments {

// Gives later fragments the rule of their first, in a stage of any type. A rule that names fragments keeps
// what it takes by their own headers, and gets no others. Only its classifier knows what a rule reads, so
// this asks that about likenesses of the fragment: a rule names fragments if it does not take the likeness of
// a whole packet. Belongs to one worker.
class Matcher {
 public:
  // `found` has what the classifier made of the fragments as they are.
  void amend(const Classifier& classifier, Burst& burst, PacketMask later, Matches& found) noexcept;

 private:
  // What a likeness has behind its IP header, and whether that header says "fragment".
  enum class Body : uint8_t { Own, First, Zeros, Ones };
  struct Likeness {
    Body body;
    bool whole;
    bool own_length = false;  // with Body::First
  };
  static constexpr uint32_t kLongestHeaders = 192;

  void amend_by_key(const KeyUse& use, PacketMask later, Matches& found) noexcept;
  void amend_by_bytes(PacketMask later, Matches& found) noexcept;
  void ask_about_keys(PacketMask packets, Likeness likeness, Matches& answer) noexcept;
  void ask_about_frames(PacketMask packets, Likeness likeness, Matches& answer) noexcept;
  void write_likeness(unsigned i, Likeness likeness) noexcept;

  const Classifier* classifier_ = nullptr;
  Burst* burst_ = nullptr;
  Matches first_;
  Matches other_;
  Burst likenesses_{};
  uint8_t frames_[kMaxBurst][kLongestHeaders + FirstFragment::kMostKept] = {};
};

}  // namespace weir::fragments
