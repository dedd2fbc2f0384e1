foreach(module rewrite tunnel police sets sampling conntrack balancer)
  add_subdirectory(${module})
endforeach()
weir_library(modules PUBLIC weir_rewrite weir_tunnel weir_police weir_sampling weir_conntrack weir_balancer weir_sets_module)
