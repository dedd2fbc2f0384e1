weir_library(config PUBLIC weir_pipeline weir_input PRIVATE PkgConfig::YAML)
