#pragma once

#include "weir/base/bytes.h"

namespace weir {

// A frame that meets a satisfiable flower match, with the first value of each field that it names. What the
// match leaves open is taken from a TCP SYN over IPv4. Checksums stay zero, since no rule reads them. Throws
// InputError if pkt_len or ip_len does not fit the headers.
Bytes make_frame(ByteView match);

}  // namespace weir
