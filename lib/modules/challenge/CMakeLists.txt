weir_library(challenge PUBLIC weir_config weir_telemetry PRIVATE PkgConfig::CRYPTO)
