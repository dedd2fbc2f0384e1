// The two kinds of weir_table, for code that writes either.
#pragma once

#include "weir/xdp/bpf/plan_format.h"
#include "weir/xdp/rank_steps.h"

namespace weir {

struct NarrowFormat {
  using Value = uint32_t;
  using Bucket = weir_narrow_bucket;
  using Step = weir_narrow_step;
  static constexpr size_t kCells = WEIR_NARROW_CELLS;
  static uint32_t hash(Value value) { return weir_narrow_hash(value); }
  static void put(Bucket& bucket, size_t cell, Value value) { bucket.value[cell] = value; }
  static Value get(const Bucket& bucket, size_t cell) { return bucket.value[cell]; }
  static Step encode(RankStep<Value> step) { return {step.start, step.rank}; }
  static RankStep<Value> decode(const Step& step) { return {step.start, step.rank}; }
};

struct WideFormat {
  using Value = FieldValue;
  using Bucket = weir_wide_bucket;
  using Step = weir_wide_step;
  static constexpr size_t kCells = WEIR_WIDE_CELLS;
  static uint32_t hash(Value value) { return weir_wide_hash(value >> 64, value); }
  static void put(Bucket& bucket, size_t cell, Value value) {
    bucket.high[cell] = value >> 64;
    bucket.low[cell] = value;
  }
  static Value get(const Bucket& bucket, size_t cell) {
    return Value{bucket.high[cell]} << 64 | bucket.low[cell];
  }
  static RankStep<Value> decode(const Step& step) { return {Value{step.high} << 64 | step.low, step.rank}; }
  static Step encode(RankStep<Value> step) {
    return {static_cast<uint64_t>(step.start >> 64), static_cast<uint64_t>(step.start), step.rank};
  }
};

}  // namespace weir
