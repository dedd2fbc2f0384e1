# weir_library(NAME [PUBLIC ...] [PRIVATE ...]): every .cpp file of this folder, as weir_NAME.
function(weir_library name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(weir_${name} STATIC ${sources})
  target_include_directories(weir_${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
  target_link_libraries(weir_${name} ${ARGN})
  if(WEIR_FUZZ)
    target_compile_options(weir_${name} PRIVATE -fsanitize=fuzzer-no-link)
  endif()
endfunction()

# weir_test(NAME LABEL LIBRARY...): every .cpp file of this folder, as the test program NAME_test.
# LABEL is `unit` (needs no privilege, and runs under the sanitizers), `plain` (the same, but not under
# them) or `live` (needs root).
function(weir_test name label)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_test ${sources})
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  # Optimising GoogleTest's macros costs more time than it saves.
  target_compile_options(${name}_test PRIVATE -O0)
  target_link_libraries(${name}_test PRIVATE weir_test_support GTest::gmock GTest::gtest_main ${ARGN})
  add_dependencies(${label}_tests ${name}_test)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES LABELS ${label} TIMEOUT 300)
endfunction()
