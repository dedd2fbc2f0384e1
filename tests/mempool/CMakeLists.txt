weir_test(mempool unit weir_mempool PkgConfig::DPDK)
