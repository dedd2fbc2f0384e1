#include "weir/cls/bpf/filter.h"

#include <fmt/core.h>
#include <pcap/pcap.h>

#include <memory>
#include <new>

#include "weir/base/error.h"
#include "weir/base/text.h"

namespace weir::bpf {

ClassicProgram compile_filter(std::string_view expression) {
  constexpr int kSnapLength = 262144;
  if (expression.size() > kMaxFilterBytes) {
    throw InputError(fmt::format("the filter is longer than {} bytes; split it into rules, which is as fast",
                                 kMaxFilterBytes));
  }
  if (expression.find('\0') != std::string_view::npos || !is_utf8(expression))
    throw InputError("the filter holds bytes that are not text");
  if (expression.find_first_not_of(" \t\r\n") == std::string_view::npos)
    throw InputError("the filter is empty; to match every frame, write \"len >= 0\"");
  if (const auto name = find_host_name(expression)) {
    throw InputError(fmt::format(
        "in the filter, {} is neither a keyword nor an address; host names are not looked up, so write the "
        "address",
        quote_for_message(*name)));
  }

  const std::unique_ptr<pcap_t, decltype(&pcap_close)> handle(pcap_open_dead(DLT_EN10MB, kSnapLength),
                                                              pcap_close);
  if (!handle) throw std::bad_alloc();
  // Optimised and with a netmask of 0, as tcpdump has it: both change which frames are selected.
  bpf_program compiled{};
  if (pcap_compile(handle.get(), &compiled, std::string(expression).c_str(), 1, 0) != 0) {
    throw InputError(fmt::format("the filter {} does not compile: {}; see pcap-filter(7)",
                                 quote_for_message(expression), pcap_geterr(handle.get())));
  }
  const std::unique_ptr<bpf_program, decltype(&pcap_freecode)> owner(&compiled, pcap_freecode);
  ClassicProgram program;
  program.reserve(compiled.bf_len);
  for (const bpf_insn& at : std::span(compiled.bf_insns, compiled.bf_len))
    program.push_back({at.code, at.jt, at.jf, at.k});
  try {
    check_classic(program);
  } catch (const InputError& error) {
    throw InputError(
        fmt::format("the filter {} cannot be used: {}", quote_for_message(expression), error.what()));
  }
  return program;
}

}  // namespace weir::bpf
