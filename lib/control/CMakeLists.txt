add_subdirectory(state)
weir_library(control PUBLIC weir_client weir_telemetry weir_state weir_replay weir_config weir_pipeline PRIVATE PkgConfig::SYSTEMD)
target_compile_definitions(weir_control PRIVATE WEIR_VERSION="${PROJECT_VERSION}")
