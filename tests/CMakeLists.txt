find_package(GTest REQUIRED)
include(GoogleTest)

add_custom_target(unit_tests)
add_custom_target(plain_tests)
add_custom_target(live_tests)

file(GLOB_RECURSE lists CONFIGURE_DEPENDS */CMakeLists.txt)
list(REMOVE_ITEM lists ${CMAKE_CURRENT_LIST_FILE})
foreach(list ${lists})
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
