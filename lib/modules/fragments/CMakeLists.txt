weir_library(fragments PUBLIC weir_config weir_telemetry)
