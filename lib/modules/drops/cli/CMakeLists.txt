weir_module_commands(drops)
