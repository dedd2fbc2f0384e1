file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(weirctl ${sources})
target_link_libraries(weirctl PRIVATE weir_client weir_telemetry weir_replay weir_config weir_sets_cli weir_balancer_cli weir_conntrack_cli weir_sampling_cli simdjson::simdjson)
install(TARGETS weirctl)
