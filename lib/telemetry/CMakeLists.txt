weir_library(telemetry PUBLIC weir_client weir_config)
