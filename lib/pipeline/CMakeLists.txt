weir_library(pipeline PUBLIC weir_cls weir_balance PRIVATE PkgConfig::DPDK)
