#pragma once

#include "weir/control/state/format.h"
#include "weir/modules/sets/download.h"
#include "weir/pipeline/spec.h"

namespace weir::control {

// How the downloads of one set stand. It lasts for as long as the set keeps its URL and its way of reading
// it. Server thread only.
struct Feed {
  explicit Feed(const DeclaredSet& set);

  // Of the URL and the options. Saved validators hold only for a set with the same.
  static uint64_t fingerprint_of(const DeclaredSet& set);

  std::optional<std::chrono::milliseconds> age() const;
  bool is_stale(const FeedSpec& spec) const;
  Deadline due(const FeedSpec& spec) const;

  const uint64_t fingerprint;
  const std::string shown_url;

  // The last list that it gave, and when the server last sent or confirmed that.
  std::weak_ptr<const AddressList> list;
  Validators validators;
  std::optional<state::WallTime> confirmed_at;

  std::optional<Deadline> tried_at;  // when the last download ended
  std::string error;                 // of that one
  unsigned failures_in_row = 0;
  uint64_t failures = 0;

  bool running = false;
  bool asked_for = false;  // by `weirctl set load`
  bool forced = false;     // likewise
};

}  // namespace weir::control
