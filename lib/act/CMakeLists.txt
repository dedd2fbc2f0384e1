add_subdirectory(conntrack)
weir_library(act PUBLIC weir_packet weir_conntrack)
add_subdirectory(balance)
