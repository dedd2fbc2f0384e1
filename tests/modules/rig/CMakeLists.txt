weir_library(module_rig PUBLIC weir_control weir_modules weir_test_support GTest::gmock)
target_compile_options(weir_module_rig PRIVATE -O0)
