#pragma once

#include <cstdint>

namespace weir {

// One thread adds; any thread may read. Adding takes no locked instruction. All-zero bytes are a valid zero.
class Counter {
 public:
  [[gnu::always_inline]] void add(uint64_t amount) noexcept {
    // GCC would make three instructions of a relaxed load and store.
    asm volatile("addq %1, %0" : "+m"(value_) : "er"(amount));
  }
  [[gnu::always_inline]] uint64_t get() const noexcept { return __atomic_load_n(&value_, __ATOMIC_RELAXED); }

 private:
  uint64_t value_ = 0;
};

// A reading of packets and bytes.
struct Traffic {
  uint64_t packets = 0;
  uint64_t bytes = 0;

  Traffic& operator+=(const Traffic& other) {
    packets += other.packets;
    bytes += other.bytes;
    return *this;
  }
  bool operator==(const Traffic&) const = default;
};

// One thread adds; any thread may read.
class TrafficCounter {
 public:
  [[gnu::always_inline]] void add(uint64_t packets, uint64_t bytes) noexcept {
    packets_.add(packets);
    bytes_.add(bytes);
  }
  Traffic get() const noexcept { return {packets_.get(), bytes_.get()}; }

 private:
  Counter packets_;
  Counter bytes_;
};

}  // namespace weir
