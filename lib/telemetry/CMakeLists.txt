weir_library(telemetry PUBLIC weir_packet)
weir_use_rapidjson(weir_telemetry)
add_subdirectory(http)
