weir_library(lists PUBLIC weir_sets weir_input PRIVATE PkgConfig::RE2 ${CSV_LIBRARY})
