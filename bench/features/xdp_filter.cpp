#include "bench/features/xdp_filter.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <filesystem>

#include "weir/base/error.h"

namespace weir::bench {

std::string XdpFilter::find_object() {
  for (const char* folder : {"/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib", "/usr/local/lib"}) {
    std::string path = std::string(folder) + "/bpf/xdpfilt_alw_ip.o";
    if (std::filesystem::exists(path)) return path;
  }
  return "";
}

void XdpFilter::Close::operator()(bpf_object* object) const { bpf_object__close(object); }

XdpFilter::XdpFilter(const std::string& object, std::span<const sets::AnyRange> addresses, Field field)
    : object_(bpf_object__open(object.c_str())) {
  if (!object_) throw_errno("opening " + object);
  bpf_map* map = nullptr;
  bpf_object__for_each_map(map, object_.get()) bpf_map__set_pin_path(map, nullptr);
  map = bpf_object__find_map_by_name(object_.get(), addresses.front().ipv6 ? "filter_ipv6" : "filter_ipv4");
  if (map == nullptr) throw Error(object + " is not xdp-filter's program");
  bpf_map__set_max_entries(map, std::max<uint32_t>(bpf_map__max_entries(map), 2 * addresses.size()));
  if (bpf_object__load(object_.get()) != 0) throw_errno("loading " + object);

  // The low bits of each CPU's counter say which address of a packet is meant.
  const std::vector<uint64_t> flags(libbpf_num_possible_cpus(), field == Field::SrcIp ? 1 : 2);
  for (const sets::AnyRange& address : addresses) {
    if (bpf_map_update_elem(bpf_map__fd(map), address_bytes(address).data(), flags.data(), BPF_ANY) != 0)
      throw_errno("filling xdp-filter's table");
  }
}

int XdpFilter::fd() const { return bpf_program__fd(bpf_object__next_program(object_.get(), nullptr)); }

Bytes address_bytes(const sets::AnyRange& address) {
  Bytes bytes;
  for (unsigned bits = address.bits(); bits > 0; bits -= 8)
    bytes += static_cast<char>(address.first >> (bits - 8));
  return bytes;
}

}  // namespace weir::bench
