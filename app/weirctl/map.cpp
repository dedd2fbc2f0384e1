// map: the maps of a rule's eBPF program.
#include "commands.h"
#include "weir/base/error.h"

namespace weirctl {
namespace {

int use_map(const Arguments& arguments) {
  constexpr std::string_view kWords[] = {"op", "stage", "rule", "map", "key", "value"};
  const std::string& op = arguments.words[0];
  const size_t count = arguments.words.size();
  const bool fits = op == "list"  ? count <= 4
                    : op == "set" ? count == 6
                                  : (op == "get" || op == "del") && count == 5;
  if (!fits) {
    throw weir::InputError(
        "map takes `list STAGE RULE [MAP]`, `get STAGE RULE MAP KEY`, `set STAGE RULE MAP KEY VALUE` or "
        "`del STAGE RULE MAP KEY`");
  }
  weir::client::Client::Arguments sent = {{"format", format_wanted(arguments)},
                                          {"if_exists", arguments.has("if-exists") ? "1" : "0"}};
  for (size_t i = 0; i < count; ++i) sent.emplace_back(kWords[i], arguments.words[i]);
  const bool reads = op == "list" || op == "get";
  print_answer((reads ? connect_to_read(arguments) : connect_to_change(arguments)).command("map", sent));
  return 0;
}

}  // namespace

std::vector<Command> map_commands() {
  return {{.name = "map",
           .usage = "list|get|set|del STAGE RULE [MAP [KEY [VALUE]]]",
           .help = "Read or write the maps of an eBPF rule.\nFor example:\n\n"
                   "  weirctl map list dns names\n"
                   "  weirctl map set dns names blocked ads.example 0\n"
                   "  weirctl map list dns names blocked",
           .least_words = 3,
           .most_words = 6,
           .options = {{"if-exists", "", "for del, an absent key is no error"}, kJsonOption},
           .run = use_map}};
}

}  // namespace weirctl
