weir_library(telemetry PUBLIC weir_packet)
target_include_directories(weir_telemetry SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIR})
add_subdirectory(http)
