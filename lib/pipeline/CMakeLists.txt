weir_library(pipeline PUBLIC weir_cls PRIVATE PkgConfig::DPDK)
