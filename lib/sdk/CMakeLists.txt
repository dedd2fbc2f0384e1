# The headers that eBPF programs and plug-ins are written against. They join the package that lib/client installs.
add_library(weir_sdk INTERFACE)
set_target_properties(weir_sdk PROPERTIES EXPORT_NAME sdk)
install(TARGETS weir_sdk EXPORT weir-targets COMPONENT client INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES bpf.h packet.h plugin.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/weir/sdk COMPONENT client)
