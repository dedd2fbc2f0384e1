#pragma once

#include "weir/control/event_log.h"
#include "weir/modules/flowspec/receiver/announcer.h"
#include "weir/modules/flowspec/receiver/listener.h"
#include "weir/modules/flowspec/receiver/stage_keeper.h"

namespace weir::flowspec {

// `weir flowspec`: one session at a time, its routes, and the stage that follows them. Belongs to one thread.
class Receiver {
 public:
  struct Settings {
    Listener::Settings listener;
    Session::Settings session;
    RouteTable::Settings table;
    StageKeeper::Settings keeper;
    Announcer::Settings announcer;
    // A peer that has just started may mark the end of its routes before it has heard from its own peers.
    std::chrono::milliseconds settle = std::chrono::seconds(5);
  };

  // Listens at once. Throws Error.
  Receiver(const Settings& settings, control::EventLog::Sink log);

  Endpoint local() const { return listener_.local(); }

  // Returns once `stop` can be read. Throws InputError if the stage does not fit.
  void run(int stop);

 private:
  Time keep_house();
  void announce(Time now);
  void accept_caller();
  void serve_session();
  void flush_session();
  void end_session(const Error& error);
  void begin_session();
  void take_update(const Update& update, ByteView message);

  const Settings settings_;
  control::EventLog events_;
  const Log log_;
  Listener listener_;
  RouteTable table_;
  StageKeeper keeper_;
  StageKeeper::Status status_;
  Announcer announcer_;
  Time observe_at_;

  UniqueFd socket_;
  std::string caller_;
  std::optional<Session> session_;
  std::set<Afi> awaited_;  // their End-of-RIB
  Time settled_at_ = Time::max();
};

}  // namespace weir::flowspec
