// Files that people write or download. Each may be refused with an InputError, and in no other way.
#include "tests/fuzz/target.h"
#include "tests/support/frame_zoo.h"
#include "tests/support/paths.h"
#include "tests/support/process.h"
#include "weir/config/config_printer.h"
#include "weir/config/install.h"
#include "weir/config/loose_tables.h"
#include "weir/config/shadow.h"
#include "weir/import/classbench/import_classbench.h"
#include "weir/import/ovs/import_ovs.h"
#include "weir/import/tc/import_tc.h"
#include "weir/modules/sets/lists/list_reader.h"
#include "weir/replay/explain.h"

namespace weir::fuzz {
namespace {

Target refusing(std::function<void(ByteView)> read) {
  return {[attempt = std::move(read)](ByteView input) {
    try {
      attempt(input);
    } catch (const InputError& error) {
      if (*error.what() == '\0') throw Error("a refusal gives no cause");
    }
  }};
}

// What an importer prints must load.
Target importing(Imported (*import)(const std::filesystem::path&), const std::filesystem::path& scratch) {
  return refusing(
      [=](ByteView input) { load_own_output(import(write_file(scratch / "input", input)).yaml, scratch); });
}

}  // namespace

// All that `weir check` does, and a packet. What is printed must load, and print the same again.
Target rules_target(const std::filesystem::path& scratch) {
  Target target = refusing([scratch, frames = test::frame_zoo()](ByteView input) {
    const Config config = parse_config(input, scratch / "rules.yaml");
    Policy policy({.ports = config.port_names()});
    install(policy, config);
    shadow_warnings(config);
    loose_table_warnings(config);
    explain(policy, "rules.yaml", config.host, {frames[input.size() % frames.size()]}, ExplainFormat::Json);

    const std::string printed = print_config(config);
    const std::string again = print_config(load_own_output(printed, scratch));
    if (again != printed) throw Error("printed\n" + printed + "and then\n" + again);
  });
  for (const auto& example : std::filesystem::directory_iterator(test::source_path("config"))) {
    if (example.path().extension() == ".yaml") target.seeds.push_back(test::read_file(example));
  }
  return target;
}

// The last byte picks the options. The set must hold every entry that was accepted.
Target list_target(const std::filesystem::path& /*scratch*/) {
  return refusing([](ByteView input) {
    static const ListOptions kOptions[] = {{},
                                           {.columns = {"ip"}},
                                           {{"1", "2"}, {"a", "b"}},
                                           {.columns = {"2"}},
                                           {.where = {{"country", {"XA"}}}},
                                           {.pattern = R"((\S+) to (\S+)|deny (\S+);)"},
                                           {.format = ListFormat::Plain},
                                           {.format = ListFormat::Csv},
                                           {.format = ListFormat::Nft}};
    const unsigned last = input.empty() ? 0 : static_cast<uint8_t>(input.back());
    const AddressList list = read_list(input, "list", "bad", kOptions[last < std::size(kOptions) ? last : 0]);
    objection_to(list, 10);
    if (!list.exceptions.empty()) return;
    std::vector<sets::AnyRange> held;
    list.set->contents().view().for_each([&](const sets::AnyRange& range) { held.push_back(range); });
    size_t found = 0;
    for (const sets::AnyRange& range : held) found += list.find(range, SIZE_MAX).size();
    if (found != list.accepted()) throw Error("the set and the list's entries differ");
  });
}

// The file's size picks whether there are options.
Target tc_target(const std::filesystem::path& scratch) {
  return importing(
      [](const std::filesystem::path& file) {
        return import_tc(
            file, file_size(file) % 2 == 0 ? TcImportOptions{} : TcImportOptions{{"start", "eth0"}, true});
      },
      scratch);
}
Target ovs_target(const std::filesystem::path& scratch) {
  return importing(
      [](const std::filesystem::path& file) {
        return import_ovs(
            file, file_size(file) % 2 == 0 ? OvsImportOptions{} : OvsImportOptions{"flood", "pass", "end"});
      },
      scratch);
}

Target classbench_target(const std::filesystem::path& scratch) {
  return importing(import_classbench, scratch);
}

}  // namespace weir::fuzz
