add_subdirectory(lists)
add_subdirectory(cli)
weir_library(sets PUBLIC weir_lists weir_control PRIVATE PkgConfig::CURL Threads::Threads)
target_compile_definitions(weir_sets PRIVATE WEIR_VERSION="${PROJECT_VERSION}")
