weir_library(control PUBLIC weir_client weir_monitor weir_state weir_replay weir_rules weir_pipeline)
target_compile_definitions(weir_control PRIVATE WEIR_VERSION="${PROJECT_VERSION}")
