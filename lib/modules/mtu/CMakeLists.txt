weir_library(mtu PUBLIC weir_config weir_telemetry)
