# A project of its own, built against an installed weir:
#   cmake -S examples/controller -B /tmp/controller && cmake --build /tmp/controller
cmake_minimum_required(VERSION 3.25)
project(ban LANGUAGES CXX)

find_package(weir 0.1 REQUIRED)
add_executable(ban ban.cpp)
target_link_libraries(ban PRIVATE weir::client)
