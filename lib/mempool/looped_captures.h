#pragma once

#include <cstddef>
#include <string>

namespace weir {

// With infinite_rx, net_pcap keeps every packet of its captures in the pool. Returns how many buffers a
// device with these arguments keeps in that way.
size_t looped_capture_buffers(const std::string& device_arguments);

}  // namespace weir
