#pragma once

#include "weir/client/batch.h"
#include "weir/pipeline/spec.h"

namespace weir::control {

// As the control socket and the journal number it. Only the treatment's listed actions go with it.
inline client::Verdict sent_verdict(const Treatment& treatment) {
  if (treatment.routes()) return client::Verdict::Route;
  return treatment.rejects() ? client::Verdict::Reject : static_cast<client::Verdict>(treatment.verdict);
}

}  // namespace weir::control
