weir_library(input PUBLIC weir_base PRIVATE PkgConfig::ICU ZLIB::ZLIB)
