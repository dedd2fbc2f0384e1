weir_module_commands(sets weir_lists)
