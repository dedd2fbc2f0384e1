pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET GLOBAL sqlite3)
weir_library(drops PUBLIC weir_sampling PRIVATE PkgConfig::SQLITE)
add_subdirectory(cli)
