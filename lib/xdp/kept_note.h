// What a pin does not say of a program that `on_exit` keeps. A note goes by its interface's name, and so is
// found again when the interface is made anew. Notes only help: one that is lost leaves the program in force.
#pragma once

#include <string>
#include <vector>

namespace weir {

struct KeptNote {
  std::string name;
  unsigned index = 0;
  bool generic = false;
  bool held = false;                    // `on_exit` is `hold`, so a stop lifts it
  std::string control;                  // the control socket of the weir that left it
  std::string service = own_service();  // of the weir that left it

  // This process's control group, which all the commands of a systemd unit share.
  static std::string own_service();
};

// All are for this network namespace. Notes of an unknown version are left out, and left alone.
std::vector<KeptNote> read_kept_notes();
void write_kept_note(const KeptNote& note);
void remove_kept_note(unsigned interface_index);

}  // namespace weir
