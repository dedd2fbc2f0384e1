weir_library(sampling PUBLIC weir_control)
add_subdirectory(cli)
target_compile_definitions(weir_sampling PRIVATE WEIR_VERSION="${PROJECT_VERSION}")
