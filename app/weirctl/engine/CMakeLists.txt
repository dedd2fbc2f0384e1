file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(weirctl-engine ${sources})
target_link_libraries(weirctl-engine PRIVATE weir_cli weir_modules weir_replay weir_route_kernel simdjson::simdjson)

cmake_path(SET built NORMALIZE ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${engine_folder})
set_target_properties(weirctl-engine PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${built})
cmake_path(SET installed NORMALIZE ${CMAKE_INSTALL_BINDIR}/${engine_folder})
install(TARGETS weirctl-engine DESTINATION ${installed})
