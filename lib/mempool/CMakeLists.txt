weir_library(mempool PUBLIC weir_packet PRIVATE PkgConfig::DPDK PkgConfig::PCAP)
