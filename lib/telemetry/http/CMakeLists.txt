pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET libmicrohttpd)
weir_library(exporter PUBLIC weir_base PRIVATE PkgConfig::MICROHTTPD)
