weir_library(rules PUBLIC weir_pipeline PRIVATE PkgConfig::YAML ZLIB::ZLIB)
add_subdirectory(tc)
add_subdirectory(ovs)
