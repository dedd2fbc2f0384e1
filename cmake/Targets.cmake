# Libraries may not link each other in a circle.
set_property(GLOBAL PROPERTY GLOBAL_DEPENDS_NO_CYCLES ON)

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

# weir_use_rapidjson(TARGET): its stack adds to a null pointer to find that it is empty, which UBSan would stop at.
function(weir_use_rapidjson target)
  target_include_directories(${target} SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIR})
  if(WEIR_SANITIZE MATCHES undefined)
    target_compile_options(${target} PRIVATE -fno-sanitize=pointer-overflow)
  endif()
endfunction()

# weir_module_commands(MODULE LIBRARY...): this folder as a module's part of weirctl. It must not need the engine.
function(weir_module_commands module)
  weir_library(${module}_cli PUBLIC weir_cli ${ARGN})
  set_property(GLOBAL APPEND PROPERTY WEIR_MODULE_COMMANDS weir_${module}_cli)
endfunction()

# weir_xdp_object(CLANG OUTPUT [SOURCE]): the XDP program, or another of its folder, compiled by that clang. -g
# gives the BTF that its maps need.
function(weir_xdp_object clang output)
  set(source program.c)
  if(ARGN)
    set(source ${ARGN})
  endif()
  set(folder ${PROJECT_SOURCE_DIR}/lib/xdp/bpf)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/* ${PROJECT_SOURCE_DIR}/lib/modules/conntrack/host_format.h
       ${PROJECT_SOURCE_DIR}/lib/modules/sampling/stream_picker.h)
  list(TRANSFORM BPF_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${clang} -target bpf -mcpu=v3 -O2 -g -Wall -Wextra $<$<BOOL:${WEIR_WERROR}>:-Werror> ${includes}
            -fdebug-prefix-map=${PROJECT_SOURCE_DIR}=. -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
            -c ${folder}/${source} -o ${output}
    DEPENDS ${sources}
    COMMAND_EXPAND_LISTS VERBATIM)
endfunction()

# weir_test_program(NAME LIBRARY...): every .cpp file of this folder, as the test program NAME_test.
function(weir_test_program name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_test ${sources})
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  # Optimising GoogleTest's macros costs more time than it saves.
  target_compile_options(${name}_test PRIVATE -O0)
  target_link_libraries(${name}_test PRIVATE weir_test_support GTest::gmock weir_test_main ${ARGN})
endfunction()

# weir_test(NAME LABEL LIBRARY...): the same, for ctest to run. LABEL is `unit` (needs no privilege, and runs
# under the sanitizers), `plain` (the same, but not under them) or `live` (needs root).
function(weir_test name label)
  weir_test_program(${name} ${ARGN})
  add_dependencies(${label}_tests ${name}_test)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES LABELS ${label} TIMEOUT 300)
endfunction()

# weir_test_lower_simd(NAME FILTER): those tests of NAME_test again, as on processors without AVX-512 and without AVX2.
function(weir_test_lower_simd name filter)
  foreach(level avx2 scalar)
    add_test(NAME ${name}_with_${level} COMMAND ${name}_test --gtest_filter=${filter})
    set_tests_properties(${name}_with_${level} PROPERTIES LABELS plain TIMEOUT 300 ENVIRONMENT WEIR_SIMD=${level})
  endforeach()
endfunction()
