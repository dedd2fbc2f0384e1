add_subdirectory(lists)
