pkg_check_modules(MNL REQUIRED IMPORTED_TARGET libmnl)
weir_library(balance_watch PUBLIC weir_balance PRIVATE weir_pmd_afxdp PkgConfig::MNL Threads::Threads)
