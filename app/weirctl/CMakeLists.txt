file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(weirctl ${sources})
get_property(module_commands GLOBAL PROPERTY WEIR_MODULE_COMMANDS)
target_link_libraries(weirctl PRIVATE weir_cli weir_telemetry ${module_commands})
install(TARGETS weirctl)

# weirctl finds the engine by its path from weirctl's own folder, which is the same in the build tree.
set(engine_folder ../libexec/weir)
target_compile_definitions(weirctl PRIVATE WEIRCTL_ENGINE="${engine_folder}/weirctl-engine")
add_subdirectory(engine)
add_dependencies(weirctl weirctl-engine)
