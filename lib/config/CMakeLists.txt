weir_library(config PUBLIC weir_pipeline weir_lists PRIVATE PkgConfig::YAML ZLIB::ZLIB)
