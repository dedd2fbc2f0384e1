weir_library(reject PUBLIC weir_config weir_telemetry)
