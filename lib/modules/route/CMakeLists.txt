add_subdirectory(table)
add_subdirectory(kernel)
weir_library(route PUBLIC weir_route_table weir_config weir_telemetry)
