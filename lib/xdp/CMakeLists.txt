find_program(WEIR_BPF_CLANG NAMES clang clang-16 clang-15 clang-14 REQUIRED)

weir_library(xdp PUBLIC weir_netdev PRIVATE PkgConfig::XDP PkgConfig::BPF)
add_subdirectory(tier)
add_subdirectory(flows)

# The XDP program is compiled here and carried inside the binary. -g gives the BTF that its maps need.
file(GLOB xdp_sources CONFIGURE_DEPENDS bpf/*)
list(TRANSFORM BPF_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE bpf_includes)
add_custom_command(
  OUTPUT xdp_object.cpp
  BYPRODUCTS xdp_object.o
  COMMAND ${WEIR_BPF_CLANG} -target bpf -mcpu=v3 -O2 -g -Wall -Wextra $<$<BOOL:${WEIR_WERROR}>:-Werror> ${bpf_includes}
          -fdebug-prefix-map=${PROJECT_SOURCE_DIR}=. -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
          -c ${CMAKE_CURRENT_SOURCE_DIR}/bpf/program.c -o xdp_object.o
  COMMAND ${CMAKE_COMMAND} -DINPUT=xdp_object.o -DOUTPUT=xdp_object.cpp -DNAME=xdp_object
          -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  DEPENDS ${xdp_sources} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  COMMAND_EXPAND_LISTS VERBATIM)
target_sources(weir_xdp PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/xdp_object.cpp)
