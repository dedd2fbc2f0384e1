// Expressions in tcpdump's syntax.
#pragma once

#include <optional>

#include "weir/cls/bpf/classic.h"

namespace weir::bpf {

// The time that libpcap's optimiser takes grows faster than the square of the length.
inline constexpr size_t kMaxFilterBytes = 8192;

// The program that `tcpdump -r` runs on an Ethernet capture. Throws InputError. Any thread may call it.
ClassicProgram compile_filter(std::string_view expression);

// The first word that libpcap might look up as the name of a host or a network.
std::optional<std::string_view> find_host_name(std::string_view expression);

// The words that libpcap's scanner never takes for a name.
std::span<const std::string_view> filter_keywords();

}  // namespace weir::bpf
