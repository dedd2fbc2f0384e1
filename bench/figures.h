#pragma once

#include <cstdio>
#include <optional>
#include <string>
#include <vector>

namespace weir::bench {

struct Figure {
  std::string key;    // in JSON
  std::string label;  // for people
  std::optional<double> value;
  int decimals = 0;
  std::optional<double> at_least;  // the target, if it has one
  std::optional<double> at_most;
};

// Prints each figure beside its target as it comes, and keeps them all for the JSON at the end.
class Figures {
 public:
  explicit Figures(std::FILE* table) : table_(table) {}

  void begin(const std::string& workload, size_t rules);
  void add(const Figure& figure);

  size_t missed() const { return missed_; }
  std::string json() const;

 private:
  struct Workload {
    std::string name;
    size_t rules;
    std::vector<Figure> figures;
  };

  std::FILE* table_;
  std::vector<Workload> workloads_;
  size_t missed_ = 0;
};

}  // namespace weir::bench
