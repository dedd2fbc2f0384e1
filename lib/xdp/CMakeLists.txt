find_program(WEIR_BPF_CLANG NAMES clang clang-16 clang-15 clang-14 REQUIRED)

weir_library(xdp PUBLIC weir_netdev PRIVATE PkgConfig::XDP PkgConfig::BPF)
add_subdirectory(tier)
add_subdirectory(flows)

# The XDP program is carried inside the binary.
weir_xdp_object(${WEIR_BPF_CLANG} xdp_object.o)
add_custom_command(
  OUTPUT xdp_object.cpp
  COMMAND ${CMAKE_COMMAND} -DINPUT=xdp_object.o -DOUTPUT=xdp_object.cpp -DNAME=xdp_object
          -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/xdp_object.o ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  VERBATIM)
target_sources(weir_xdp PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/xdp_object.cpp)
