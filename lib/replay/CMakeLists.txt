weir_library(replay PUBLIC weir_rules PRIVATE PkgConfig::PCAP)
