weir_library(config PUBLIC weir_pipeline weir_input weir_lists PRIVATE PkgConfig::YAML)
