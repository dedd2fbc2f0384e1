// BPF objects that weir carries, and what the kernel says of programs and maps.
#pragma once

#include <linux/bpf.h>

#include <memory>
#include <string>
#include <vector>

#include "weir/base/bytes.h"
#include "weir/base/unique_fd.h"

struct bpf_object;

namespace weir {

class BpfObject {
 public:
  // `what` names it in messages.
  BpfObject(ByteView bytes, std::string what);

  // Both before load().
  void share(const char* map, int fd);
  void set_constants(const char* section, const void* value, size_t size);
  void load();  // throws Error, with the end of the verifier's log

  int program(const char* name) const;
  int map(const char* name) const;

 private:
  struct Close {
    void operator()(bpf_object* object) const;
  };
  std::string what_;
  std::vector<char> log_;
  std::unique_ptr<bpf_object, Close> object_;
};

// Zeros if the kernel does not say.
bpf_map_info map_info(int map);
bpf_prog_info program_info(int program);

// Empty if the program has no map with that name, or this process may not see it.
UniqueFd find_program_map(uint32_t program_id, std::string_view name);

}  // namespace weir
