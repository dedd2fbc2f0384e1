#pragma once

#include <cstddef>
#include <cstdint>

#include "weir/base/unique_fd.h"

namespace weir {

// A BPF array, and its values in this process's memory.
class MappedArray {
 public:
  MappedArray(const char* name, size_t value_size, size_t count, uint32_t flags = 0);
  explicit MappedArray(UniqueFd map);
  ~MappedArray();
  MappedArray(const MappedArray&) = delete;
  MappedArray& operator=(const MappedArray&) = delete;

  int fd() const { return fd_.get(); }
  char* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  UniqueFd fd_;
  size_t size_ = 0;
  char* data_ = nullptr;
};

// An array whose values are maps like `inner`. The kernel returns from a change to one only when every
// program that was running has ended.
UniqueFd make_map_of_maps(const char* name, uint32_t count, int inner);

}  // namespace weir
