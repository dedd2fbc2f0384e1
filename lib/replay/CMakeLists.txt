weir_library(replay PUBLIC weir_config weir_telemetry PRIVATE PkgConfig::PCAP)
