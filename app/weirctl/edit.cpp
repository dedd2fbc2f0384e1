// add and del.
#include "commands.h"
#include "weir/cli/terminal.h"

namespace weirctl {
namespace {

int commit_edit(const Arguments& arguments, const weir::client::Batch& batch) {
  const weir::client::Result result = connect_to_change(arguments).commit(batch);
  for (const std::string& note : result.notes) remark(note);
  for (const weir::client::ChangeError& error : result.errors) {
    const weir::InputError placed(error.message, error.position);
    remark(placed.in_file(error.position.line != 0 ? "<rule>" : "weirctl").what());
  }
  if (!result.ok() && batch.size() > 1) remark("weirctl: nothing was changed");
  return result.ok() ? 0 : 2;
}

int add_rule(const Arguments& arguments) {
  const std::string directory = std::filesystem::current_path();
  const weir::client::TextRule rule{arguments.words[1], directory, arguments.duration("ttl")};
  weir::client::Batch batch;
  arguments.has("replace") ? batch.put(arguments.words[0], rule) : batch.add(arguments.words[0], rule);
  return commit_edit(arguments, batch);
}

int delete_rules(const Arguments& arguments) {
  const std::string& stage = arguments.words[0];
  weir::client::Batch batch;
  for (const std::string& name : std::span(arguments.words).subspan(1)) {
    arguments.has("if-exists") ? batch.remove_if_exists(stage, name) : batch.remove(stage, name);
  }
  return commit_edit(arguments, batch);
}

}  // namespace

std::vector<Command> edit_commands() {
  return {
      {.name = "add",
       .usage = "STAGE RULE",
       .help = "Add one rule, given in YAML flow style.\n"
               "Its priority is 100 unless it names one, so it wins over a file's rules. For example:\n\n"
               "  weirctl add edge '{name: flood, match: {src_ip: 192.0.2.0/24}, verdict: drop}' --ttl 30m",
       .least_words = 2,
       .most_words = 2,
       .options = {{"ttl", "DURATION", "delete the rule after this long, such as 30m"},
                   {"replace", "", "if the name is taken, replace that rule"}},
       .run = add_rule},
      {.name = "del",
       .usage = "STAGE NAME...",
       .help = "Delete rules: all of them, or none.",
       .least_words = 2,
       .most_words = SIZE_MAX,
       .options = {{"if-exists", "", "an absent rule is no error"}},
       .run = delete_rules},
  };
}

}  // namespace weirctl
