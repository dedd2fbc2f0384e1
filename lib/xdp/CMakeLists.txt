find_program(WEIR_BPF_CLANG NAMES clang clang-16 clang-15 clang-14 REQUIRED)

weir_library(xdp PUBLIC weir_netdev weir_conntrack PRIVATE PkgConfig::XDP PkgConfig::BPF)
add_subdirectory(tier)
add_subdirectory(flows)

# The BPF programs are carried inside the binary.
weir_xdp_object(${WEIR_BPF_CLANG} xdp_object.o)
weir_xdp_object(${WEIR_BPF_CLANG} tracker_object.o tracker.c)
foreach(name xdp_object tracker_object)
  add_custom_command(
    OUTPUT ${name}.cpp
    COMMAND ${CMAKE_COMMAND} -DINPUT=${name}.o -DOUTPUT=${name}.cpp -DNAME=${name}
            -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
    DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/${name}.o ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
    VERBATIM)
  target_sources(weir_xdp PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
endforeach()
