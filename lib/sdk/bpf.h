// For eBPF programs that run in a bpf stage. Compile them with
//
//   clang -target bpf -O2 -I PREFIX/include -c program.c
#pragma once

#include "packet.h"

#define WEIR_BPF_VERSION 1

enum weir_map_kind { WEIR_HASH = 1, WEIR_ARRAY = 2 };

// How weirctl and rule files spell a key or a value.
enum weir_format {
  WEIR_AS_HEX = 0,
  WEIR_AS_NUMBER = 1,
  WEIR_AS_TEXT = 2,
  WEIR_AS_IPV4 = 3,
  WEIR_AS_IPV6 = 4
};

// Declare one with WEIR_HASH_MAP or WEIR_ARRAY_MAP.
struct weir_map {
  weir_u32 kind;
  weir_u32 capacity;
  weir_u32 key_size;
  weir_u32 key_format;
  weir_u32 value_size;
  weir_u32 value_format;
};

enum weir_update_mode { WEIR_ANY = 0, WEIR_IF_ABSENT = 1, WEIR_IF_PRESENT = 2 };
enum weir_map_status { WEIR_DONE = 0, WEIR_NOT_FOUND = -2, WEIR_FULL = -7, WEIR_EXISTS = -17 };
enum weir_helper { WEIR_CALL_LOOKUP = 1, WEIR_CALL_UPDATE = 2, WEIR_CALL_DELETE = 3 };

#ifdef __bpf__

// Goes before `int name(const struct weir_packet* packet)`, which returns a weir_result.
#define WEIR_PROGRAM __attribute__((section("weir.programs"), used))

// Goes before every other function, since a program cannot call one.
#define WEIR_INLINE static inline __attribute__((always_inline, unused))

static const weir_u32 weir_bpf_version __attribute__((section("weir.version"), used)) = WEIR_BPF_VERSION;

// Addresses as they lie in a packet.
struct weir_ipv4 {
  weir_u8 bytes[4];
};
struct weir_ipv6 {
  weir_u8 bytes[16];
};

// clang-format off
#define WEIR_FORMAT_OF(type)                                                                           \
  _Generic(*(__typeof__(type)*)0,                                                                      \
           unsigned char: WEIR_AS_NUMBER, unsigned short: WEIR_AS_NUMBER, unsigned: WEIR_AS_NUMBER,    \
           unsigned long: WEIR_AS_NUMBER, unsigned long long: WEIR_AS_NUMBER, char*: WEIR_AS_TEXT,     \
           struct weir_ipv4: WEIR_AS_IPV4, struct weir_ipv6: WEIR_AS_IPV6, default: WEIR_AS_HEX)
// clang-format on

#define WEIR_MAP(name, kind, key, value, capacity)                     \
  struct weir_map name __attribute__((section("weir.maps"), used)) = { \
      kind, capacity, sizeof(key), WEIR_FORMAT_OF(key), sizeof(value), WEIR_FORMAT_OF(value)}

// `key` and `value` are types. An array's keys are weir_u32 below `capacity`, and its values start as zero.
#define WEIR_HASH_MAP(name, key, value, capacity) WEIR_MAP(name, WEIR_HASH, key, value, capacity)
#define WEIR_ARRAY_MAP(name, value, capacity) WEIR_MAP(name, WEIR_ARRAY, weir_u32, value, capacity)

// The value in place, or null. Every worker shares it: add to it with __sync_fetch_and_add.
static void* (*const weir_map_lookup)(struct weir_map* map, const void* key) = (void*)WEIR_CALL_LOOKUP;

// These return a weir_map_status. `mode` is a weir_update_mode. Deleting from an array writes zeros.
static long (*const weir_map_update)(struct weir_map* map, const void* key, const void* value,
                                     weir_u64 mode) = (void*)WEIR_CALL_UPDATE;
static long (*const weir_map_delete)(struct weir_map* map, const void* key) = (void*)WEIR_CALL_DELETE;

// Big-endian numbers, at any alignment.
WEIR_INLINE weir_u16 weir_be16(const void* at) { return __builtin_bswap16(*(const weir_u16*)at); }
WEIR_INLINE weir_u32 weir_be32(const void* at) { return __builtin_bswap32(*(const weir_u32*)at); }

#endif
