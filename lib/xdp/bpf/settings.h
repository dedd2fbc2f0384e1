// What differs between the copies of the XDP program. The loader sets it, and the verifier then drops the
// code that a copy does not need.
#pragma once

#include <linux/types.h>

struct weir_settings {
  __u32 port;
  __u8 in_bond;           // so LACP must reach the kernel
  __u8 leaves_checksums;  // the sender may have left them unfinished
  __u8 unused[2];
};

#ifdef __bpf__
const volatile struct weir_settings settings __attribute__((section(".rodata.settings"))) = {};
#endif
