weir_test(replay unit weir_replay weir_modules)
add_dependencies(replay_test weir)
