find_library(DPDK_VDEV_BUS rte_bus_vdev HINTS ${DPDK_LIBRARY_DIRS} REQUIRED)
weir_library(pmd_afxdp PUBLIC weir_mempool weir_xdp PRIVATE PkgConfig::DPDK ${DPDK_VDEV_BUS})
