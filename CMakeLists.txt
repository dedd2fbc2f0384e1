cmake_minimum_required(VERSION 3.25)
project(weir VERSION 0.1.0 DESCRIPTION "A packet classifier on DPDK and AF_XDP" LANGUAGES CXX)

option(WEIR_TESTS "Build the tests" ON)
option(WEIR_WERROR "Treat warnings as errors" OFF)
option(WEIR_FUZZ "Instrument the libraries for libFuzzer, and build weir-fuzz; needs clang" OFF)
set(WEIR_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")

include(GNUInstallDirs)
include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

# Lowest layer first: a folder may depend only on those before it.
foreach(folder sdk base input packet mempool client cli telemetry cls pipeline config import replay control netdev modules xdp
               pmd_afxdp)
  add_subdirectory(lib/${folder})
endforeach()
add_subdirectory(app)
add_subdirectory(bench)
add_subdirectory(packaging)

if(WEIR_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

add_custom_target(programs)
add_dependencies(programs weir weirctl weir-bench man_pages)
