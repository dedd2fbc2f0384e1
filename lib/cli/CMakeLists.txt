weir_library(cli PUBLIC weir_client PRIVATE weir_input Boost::program_options)
target_compile_definitions(weir_cli PRIVATE WEIR_VERSION="${PROJECT_VERSION}")
