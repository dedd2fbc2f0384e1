#include "weir/pmd_afxdp/telemetry.h"

#include <rte_telemetry.h>
#include <rte_version.h>

#include <atomic>
#include <cstring>
#include <exception>

namespace weir {
namespace {

// Never freed: DPDK does not stop its threads.
std::atomic<const std::vector<TelemetryCommand>*> telemetry_commands = nullptr;

// DPDK would cut a long name in the middle of a character.
std::string within_telemetry_limit(std::string name) {
  size_t size = RTE_TEL_MAX_STRING_LEN - 1;
  if (name.size() <= size) return name;
  while (size > 0 && (static_cast<uint8_t>(name[size]) & 0xc0) == 0x80) --size;
  name.resize(size);
  return name;
}

void fill_telemetry(const TelemetryAnswer& answer, rte_tel_data* data) {
  answer.figures.empty() ? rte_tel_data_start_array(data, RTE_TEL_STRING_VAL) : rte_tel_data_start_dict(data);
  for (const std::string& name : answer.names)
    rte_tel_data_add_array_string(data, within_telemetry_limit(name).c_str());
  for (const auto& [name, value] : answer.figures) {
#if RTE_VERSION >= RTE_VERSION_NUM(23, 3, 0, 0)
    rte_tel_data_add_dict_uint(data, name.c_str(), value);
#else
    rte_tel_data_add_dict_u64(data, name.c_str(), value);
#endif
  }
}

int answer_telemetry(const char* name, const char* parameter, rte_tel_data* data) {
  try {
    for (const TelemetryCommand& command : *telemetry_commands.load()) {
      if (std::strcmp(command.name, name) != 0) continue;
      fill_telemetry(command.answer(parameter != nullptr ? parameter : ""), data);
      return 0;
    }
  } catch (const std::exception&) {
    // The protocol has no messages: the client gets null.
  }
  return -1;
}

}  // namespace

void serve_telemetry(std::vector<TelemetryCommand> commands) {
  telemetry_commands = new std::vector(std::move(commands));
  for (const TelemetryCommand& command : *telemetry_commands.load())
    rte_telemetry_register_cmd(command.name, answer_telemetry, command.help);
}

}  // namespace weir
