weir_library(drops PUBLIC weir_sampling PRIVATE PkgConfig::SQLITE)
add_subdirectory(cli)
