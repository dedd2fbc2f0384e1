weir_library(pipeline PUBLIC weir_cls weir_act PRIVATE PkgConfig::DPDK)
