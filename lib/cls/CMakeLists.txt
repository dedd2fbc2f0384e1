# Includes point one way: sets, the interfaces in this folder, engine, the stage types, and last their list.
add_subdirectory(sets)
add_subdirectory(engine)
add_subdirectory(flower)
add_subdirectory(u32)
add_subdirectory(bpf)
add_subdirectory(plugin)
add_subdirectory(builtin)
