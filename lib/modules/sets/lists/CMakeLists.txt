weir_library(lists PUBLIC weir_address_sets weir_input PRIVATE PkgConfig::RE2 ${CSV_LIBRARY})
weir_use_rapidjson(weir_lists)
