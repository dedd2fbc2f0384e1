#include "weir/mempool/looped_captures.h"

#include <pcap/pcap.h>
#include <rte_kvargs.h>

#include <cstdlib>
#include <memory>
#include <span>
#include <string_view>

namespace weir {
namespace {

// The driver has opened the file already, and reports what is wrong with it.
size_t count_captured_packets(const char* file) {
  char error[PCAP_ERRBUF_SIZE];
  const std::unique_ptr<pcap_t, decltype(&pcap_close)> capture(pcap_open_offline(file, error), pcap_close);
  size_t count = 0;
  for (pcap_pkthdr header; capture && pcap_next(capture.get(), &header) != nullptr;) ++count;
  return count;
}

}  // namespace

size_t looped_capture_buffers(const std::string& device_arguments) {
  const std::unique_ptr<rte_kvargs, decltype(&rte_kvargs_free)> list(
      rte_kvargs_parse(device_arguments.c_str(), nullptr), rte_kvargs_free);
  if (!list) return 0;
  const char* looped = rte_kvargs_get(list.get(), "infinite_rx");
  if (looped == nullptr || std::atoi(looped) <= 0) return 0;  // as the driver reads it
  size_t count = 0;
  for (const rte_kvargs_pair& pair : std::span(list->pairs, list->count)) {
    if (pair.value != nullptr && std::string_view(pair.key) == "rx_pcap")
      count += count_captured_packets(pair.value);
  }
  return count;
}

}  // namespace weir
