#include "tests/modules/flowspec/rig/served.h"

namespace weir::test {

Served::Served(const std::string& socket, const std::string& state, const std::string& stages)
    : socket_(socket) {
  ServerHooks hooks{.log = [](std::string_view /*line*/) {}};
  if (!state.empty()) hooks.state = &state_.emplace(state);
  server_ = std::make_unique<Server>(ControlSocket(socket), policy_, two_ports(stages), hooks);
  thread_ = std::thread([this] { server_->run(); });
}

Served::~Served() {
  server_->stop();
  thread_.join();
}

std::string Served::ask(std::string_view command, const client::Client::Arguments& arguments) const {
  return client::Client(socket_, kLongWait).command(command, arguments).output;
}

void Served::commit(const client::Batch& batch) const {
  const client::Result result = client::Client(socket_, kLongWait).commit(batch);
  if (!result.ok()) throw Error(result.errors.front().message);
}

Report Served::routes() const {
  const Report all = Report::from_json(ask("flowspec", {{"op", "list"}, {"format", "json"}}));
  return all.items("stages").empty() ? Report() : *all.items("stages").front();
}

}  // namespace weir::test
