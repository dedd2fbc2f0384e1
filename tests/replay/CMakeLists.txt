weir_test(replay unit weir_replay)
add_dependencies(replay_test weir)
