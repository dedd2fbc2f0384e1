# cmake -S . -B build -DCMAKE_PREFIX_PATH=WHERE_WEIR_IS_INSTALLED && cmake --build build
cmake_minimum_required(VERSION 3.25)
project(search_plugin LANGUAGES CXX)

find_package(weir REQUIRED)

add_library(search MODULE search.cpp)
target_compile_features(search PRIVATE cxx_std_20)
target_link_libraries(search PRIVATE weir::sdk)
