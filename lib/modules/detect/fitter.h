// Fits one signature to packets of one kind: it should take in the flood's, and leave out the others.
#pragma once

#include "weir/modules/detect/signature.h"

namespace weir::detect {

// A signature's worth is the flood that it covers less `caution` times the harm that it does. With the other
// conditions fixed, the best condition on one feature can be found exactly; the fitter changes whichever
// gains most, until none does. Each value or edge has a price, which keeps it from fitting the samples'
// noise. Belongs to one thread.
class Fitter {
 public:
  // The flood itself is never seen. It is the surge, with a gain above 0, less the ordinary traffic that is
  // expected in it, with a gain below 0. All gains add up to about 1.
  struct Point {
    Header header;
    double gain = 0;
    double packets = 0;      // the same in packets; the gain has a flow of many as one of few
    double ordinary = 0;     // its share of ordinary traffic
    double connections = 0;  // or of the real connections in the surge
  };
  struct Totals {
    double packets = 0;
    double ordinary = 0;
    double connections = 0;
  };
  // What one observation is worth.
  struct Grain {
    double gain = 0;
    double ordinary = 0;
  };

  // Takes fewer than 65,536 points.
  Fitter(Kind kind, std::vector<Point> points, Grain grain);

  // Changes no feature whose bit is in `fixed`.
  Signature improve(Signature signature, unsigned fixed, double caution);

  // Adds what costs nothing: the ports, flags and lengths that the flood keeps to. That also spares traffic
  // which is too rare or too new to be among the points.
  Signature narrow(Signature signature) const;

  Totals measure(const Signature& signature) const;

  // The value that most of the surge has there, if a good part has one.
  std::optional<uint16_t> commonest(Feature feature) const;

 private:
  struct Bin {
    uint16_t value;
    uint32_t surge_points;
    double worth;
    double edge_price = 0;  // of a condition that begins or ends here
  };
  struct Condition {
    ValueRanges allowed;
    double worth = 0;  // less its price
  };

  void apply(Feature feature, const ValueRanges& allowed);
  std::vector<Bin> bins(Feature feature, double caution) const;
  std::vector<Bin> surge_bins(Feature feature, const Signature& signature) const;
  ValueRanges best_values(Feature feature, std::span<const Bin> bins) const;
  static ValueRanges best_ranges(Feature feature, std::span<const Bin> bins, double markup = 1);
  static double worth_of(Feature feature, const ValueRanges& allowed, std::span<const Bin> bins);

  const Kind kind_;
  const std::vector<Point> points_;
  const Grain grain_;
  std::array<std::vector<uint32_t>, kFeatures> rising_;  // the points in the order of each feature
  std::vector<uint16_t> misses_;                         // by point: the features whose condition it fails
};

}  // namespace weir::detect
