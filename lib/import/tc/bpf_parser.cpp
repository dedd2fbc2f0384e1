#include <fmt/core.h>

#include "weir/base/text.h"
#include "weir/import/tc/filter.h"
#include "weir/input/input_file.h"

namespace weir::tc {
namespace {

constexpr uint32_t kMaxInstructions = 4096;
constexpr size_t kMaxBytecodeFile = size_t{1} << 20;

std::vector<Instruction> parse_bytecode(const Arguments& arguments, std::string_view text) {
  const auto number = [&](uint32_t most) {
    constexpr std::string_view kSeparators = " ,\t\r\n";
    text.remove_prefix(std::min(text.size(), text.find_first_not_of(kSeparators)));
    const std::string_view digits = text.substr(0, text.find_first_of(kSeparators));
    if (digits.empty()) arguments.fail("the bytecode has fewer instructions than its first number says");
    text.remove_prefix(digits.size());
    return digits == "-1" && most == UINT32_MAX ? most : arguments.to_number(digits, Base::Decimal, most);
  };
  std::vector<Instruction> program(number(kMaxInstructions));
  for (Instruction& instruction : program) {
    instruction = {static_cast<uint16_t>(number(UINT16_MAX)), static_cast<uint8_t>(number(UINT8_MAX)),
                   static_cast<uint8_t>(number(UINT8_MAX)), number(UINT32_MAX)};
  }
  if (text.find_first_not_of(" ,\t\r\n") != std::string_view::npos)
    arguments.fail("the bytecode has more instructions than its first number says");
  return program;
}

std::string read_bytecode_file(Arguments& arguments, const std::filesystem::path& directory) {
  const std::filesystem::path file = directory / arguments.next("a file");
  try {
    return read_whole_file(file, kMaxBytecodeFile);
  } catch (const InputError& error) {
    arguments.fail(fmt::format("{}: {}", quote_for_message(file.string()), error.what()));
  }
}

}  // namespace

void parse_bpf(Arguments& arguments, const std::filesystem::path& directory, Filter& filter) {
  BpfOptions& options = filter.bpf;
  while (!arguments.empty()) {
    if (arguments.take("run") || parse_shared_option(arguments, filter)) continue;
    if (arguments.take("direct-action") || arguments.take_exact("da")) {
      options.direct_action = true;
    } else if (arguments.take("bytecode") || arguments.take_exact("bc")) {
      options.program = parse_bytecode(arguments, arguments.next("the bytecode"));
    } else if (arguments.take("bytecode-file") || arguments.take_exact("bcf")) {
      options.program = parse_bytecode(arguments, read_bytecode_file(arguments, directory));
    } else if (arguments.take("object-file") || arguments.take("object-pinned") || arguments.take("pinned")) {
      arguments.fail(
          "weir cannot express a program that is built for the kernel; rebuild it for a bpf stage's "
          "`object`");
    } else {
      arguments.refuse_next("an option of bpf");
    }
  }
  if (options.program.empty()) arguments.fail("a bpf filter needs `bytecode`");
  if (options.direct_action && (filter.effect.end != Effect::End::Pass || !filter.effect.actions.empty()))
    arguments.fail("a direct-action filter takes no other actions");
}

}  // namespace weir::tc
