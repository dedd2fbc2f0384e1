add_library(weir_test_main STATIC main.cpp)
target_compile_options(weir_test_main PRIVATE -O0)
target_link_libraries(weir_test_main PUBLIC GTest::gtest)
target_link_options(weir_test_main INTERFACE LINKER:--wrap=getrandom)
