#pragma once

#include <string>

#include "weir/base/bytes.h"
#include "weir/packet/fields.h"

namespace weir {

// Throws InputError, naming the fields at odds, if the match is damaged or no packet could meet it. It runs
// for every rule that is added, so it allocates only for a negation.
void require_satisfiable(ByteView match);

// The same in two steps, for a caller that knows where each field was written. Both throw InputError if the
// match is damaged.
bool is_satisfiable(ByteView match);

struct Conflict {
  Field field;  // the last of those at odds
  std::string message;
};
Conflict explain_unsatisfiable(ByteView match);

}  // namespace weir
