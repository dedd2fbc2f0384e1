#include "weir/xdp/mapped_array.h"

#include <bpf/bpf.h>
#include <sys/mman.h>

#include "weir/base/error.h"
#include "weir/xdp/bpf_object.h"
#include "weir/xdp/bpf_options.h"

namespace weir {
namespace {

UniqueFd require_map(int map) {
  if (map < 0) throw_errno("cannot make a BPF map for the XDP program");
  return UniqueFd(map);
}

UniqueFd make_mappable_array(const char* name, size_t value_size, size_t count, uint32_t flags) {
  BpfOptions<bpf_map_create_opts> options;
  options.map_flags = flags | BPF_F_MMAPABLE;
  return require_map(bpf_map_create(BPF_MAP_TYPE_ARRAY, name, sizeof(uint32_t), value_size, count, &options));
}

}  // namespace

MappedArray::MappedArray(const char* name, size_t value_size, size_t count, uint32_t flags)
    : MappedArray(make_mappable_array(name, value_size, count, flags)) {}

MappedArray::MappedArray(UniqueFd map) : fd_(std::move(map)) {
  const bpf_map_info info = map_info(fd());
  size_ = size_t{info.value_size} * info.max_entries;
  void* const memory = mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_SHARED, fd(), 0);
  if (memory == MAP_FAILED) throw_errno("cannot map a BPF array into memory");
  data_ = static_cast<char*>(memory);
}

MappedArray::~MappedArray() { munmap(data_, size_); }

UniqueFd make_map_of_maps(const char* name, uint32_t count, int inner) {
  BpfOptions<bpf_map_create_opts> options;
  options.inner_map_fd = static_cast<uint32_t>(inner);
  return require_map(
      bpf_map_create(BPF_MAP_TYPE_ARRAY_OF_MAPS, name, sizeof(uint32_t), sizeof(uint32_t), count, &options));
}

}  // namespace weir
