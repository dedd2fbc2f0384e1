// Which bits of the workers' key a flow's key stands for.
#pragma once

#include "weir/packet/key.h"

namespace weir::flows {

// What keys must hold for rules that read these bits, as FlowMaps::key_on takes it.
uint64_t key_parts_for(const KeyMask& bits_read);

// Whether two packets with one flow key could differ in these bits, whatever parts it holds.
bool goes_beyond_flow_key(const KeyMask& bits_read);

}  // namespace weir::flows
