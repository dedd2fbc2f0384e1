weir_library(test_support PUBLIC weir_packet)
target_include_directories(weir_test_support PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(weir_test_support PRIVATE WEIR_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                                     WEIR_BINARY_DIR="${PROJECT_BINARY_DIR}")
target_compile_definitions(weir_test_support PRIVATE WEIR_CLANG="${WEIR_BPF_CLANG}")
