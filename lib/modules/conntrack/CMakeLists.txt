weir_library(conntrack PUBLIC weir_control weir_netdev weir_route_table)
# A vector load of a tuple that was just written word by word stalls.
target_compile_options(weir_conntrack PRIVATE -fno-tree-slp-vectorize)
add_subdirectory(cli)
