weir_library(replay PUBLIC weir_config PRIVATE PkgConfig::PCAP)
