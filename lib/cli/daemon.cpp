#include "weir/cli/daemon.h"

#include "weir/cli/terminal.h"

namespace weirctl {
namespace {

weir::client::Client connect(const Arguments& arguments, std::chrono::milliseconds default_timeout) {
  return weir::client::Client(
      arguments.has("control") ? arguments.text("control") : weir::kDefaultControlSocket,
      arguments.has("timeout") ? arguments.duration("timeout") : default_timeout);
}

}  // namespace

weir::client::Client connect_to_read(const Arguments& arguments) {
  return connect(arguments, std::chrono::seconds(60));
}
weir::client::Client connect_to_change(const Arguments& arguments) {
  weir::client::Client client = connect(arguments, {});
  if (!arguments.has("no-sync")) client.always_wait_until_saved();
  return client;
}

void print_answer(const weir::client::Answer& answer) {
  for (const std::string& note : answer.notes) remark(note);
  print(answer.output);
}

}  // namespace weirctl
