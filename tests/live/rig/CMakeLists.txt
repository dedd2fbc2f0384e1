weir_library(live_rig PUBLIC weir_client weir_tc weir_test_support GTest::gmock PRIVATE simdjson::simdjson)
target_compile_options(weir_live_rig PRIVATE -O0)
