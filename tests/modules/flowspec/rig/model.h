// A slow, literal reading of RFC 8955 and 8956. It shares no code with weir's, and works on routes and
// packets as they were made up, not on their bytes.
#pragma once

#include <random>

#include "tests/modules/flowspec/rig/served.h"

namespace weir::test {

// What `weir flowspec` must be told for these routes.
inline const std::string kModelRedirects = "65000:1=forward:lan,65000:2=goto:scrub";

struct ModelRoute {
  struct Pair {
    unsigned op;  // without the end and the size
    uint64_t value;
    unsigned size;
  };
  struct Component {
    unsigned type = 0;
    std::string bits;  // of a prefix: '0' and '1', from the offset up to the length
    unsigned offset = 0;
    std::vector<Pair> pairs;

    Bytes encoded_pairs() const;
  };

  bool ipv6 = false;
  std::vector<Component> components;

  bool discard = false;
  bool limit = false;  // to a rate that is never reached
  std::optional<unsigned> dscp;
  unsigned redirect = 0;  // 1 or 2 of kModelRedirects
  bool sample = false;
  bool terminal_bit = false;

  Bytes nlri() const;  // without its length
  std::vector<uint64_t> communities() const;
  std::string for_bird() const;  // as a static route
};

class FlowspecModel {
 public:
  // With `for_bird`, it keeps to what BIRD's configuration can say.
  FlowspecModel(unsigned seed, bool for_bird) : random_(seed), for_bird_(for_bird) {}

  void add_routes(size_t count);
  std::vector<ModelRoute> remove_routes(size_t count);
  const std::vector<ModelRoute>& routes() const { return routes_; }  // as they were made

  // Whether the daemon lists just these routes as in force, in their order.
  bool is_listed_by(const Served& weir) const;

  // Expects every verdict, DSCP and route's counter to be the RFC's.
  void compare(Served& weir, size_t packets);

 private:
  struct Packet;

  unsigned below(size_t limit) { return random_() % limit; }
  bool chance(unsigned percent) { return below(100) < percent; }
  uint64_t draw(unsigned type);
  std::string draw_address(bool ipv6);
  ModelRoute::Component draw_component(unsigned type, bool ipv6);
  ModelRoute draw_route();
  Packet draw_packet();
  std::vector<const ModelRoute*> in_order() const;

  std::mt19937 random_;
  bool for_bird_;
  std::vector<ModelRoute> routes_;
};

}  // namespace weir::test
