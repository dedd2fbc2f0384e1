weir_library(plugin PUBLIC weir_packet PRIVATE ${CMAKE_DL_LIBS})
