// Matches as the graphs of tests that the XDP program walks. They are made from the field table, so a new
// field needs nothing here.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "weir/packet/port_spec.h"
#include "weir/xdp/bpf/shared.h"

namespace weir {

// `ports` are the names that in_port may take. Throws InputError if a match is damaged or the table is full.
std::unique_ptr<weir_host_table> compile_host(const HostSpec& host, std::span<const std::string> ports);

// The same for matches that stand apart. Returns the test at which each starts. It writes the tests from
// `first` on.
std::vector<uint32_t> compile_matches(std::span<const ByteView> matches, std::span<const std::string> ports,
                                      std::span<weir_test> tests, unsigned first = WEIR_MET + 1);

// Adds a match to a graph that starts at `start`, and whose tests end at `size`. Returns the new start, or
// nothing if it does not fit.
std::optional<uint32_t> add_alternative(ByteView match, std::span<const std::string> ports,
                                        std::span<weir_test> tests, uint32_t start, unsigned& size);

}  // namespace weir
