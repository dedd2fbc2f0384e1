weir_library(pipeline PUBLIC weir_cls weir_modules PRIVATE PkgConfig::DPDK)
