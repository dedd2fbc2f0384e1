# Each folder is a module, and its target has the folder's name. Linking weir_modules registers them all.
weir_library(modules PUBLIC weir_pipeline)
target_link_options(weir_modules INTERFACE LINKER:--undefined=weir_modules_are_registered)

file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list ${lists})
  cmake_path(GET list PARENT_PATH folder)
  cmake_path(GET folder FILENAME module)
  add_subdirectory(${module})
  target_link_libraries(weir_modules PUBLIC weir_${module})
endforeach()
