find_package(GTest REQUIRED)
include(GoogleTest)

add_custom_target(unit_tests)
add_custom_target(plain_tests)
add_custom_target(live_tests)

file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list ${lists})
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
