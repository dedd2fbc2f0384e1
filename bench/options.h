#pragma once

#include <boost/program_options.hpp>
#include <iostream>

#include "weir/base/error.h"

namespace weir::bench {

// Fills the variables that `options` names, and adds --help. Bare arguments go to the option `positional`, if
// there is one. False if the help was asked for, and has been printed.
inline bool parse_options(int argc, char** argv, boost::program_options::options_description& options,
                          const char* positional = nullptr) {
  namespace po = boost::program_options;
  options.add_options()("help,h", "show this text");
  po::positional_options_description bare;
  if (positional != nullptr) bare.add(positional, -1);
  po::variables_map given;
  try {
    po::store(po::command_line_parser(argc, argv).options(options).positional(bare).run(), given);
    po::notify(given);
  } catch (const po::error& error) {
    throw InputError(std::string("weir-bench: ") + error.what());
  }
  if (given.count("help") != 0) std::cout << options;
  return given.count("help") == 0;
}

}  // namespace weir::bench
