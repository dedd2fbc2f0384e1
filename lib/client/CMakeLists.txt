weir_library(client PUBLIC weir_packet)
add_library(weir::client ALIAS weir_client)

# What `find_package(weir)` gives a controller. `cmake --install DIR --component client` installs this alone.
include(CMakePackageConfigHelpers)
set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/weir)
foreach(name base packet client)
  set_target_properties(weir_${name} PROPERTIES EXPORT_NAME ${name})
endforeach()
target_compile_features(weir_client PUBLIC cxx_std_20)

install(TARGETS weir_base weir_packet weir_client EXPORT weir-targets
        ARCHIVE DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT client
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT weir-targets NAMESPACE weir:: DESTINATION ${package_directory} COMPONENT client)

foreach(header base/bytes.h base/error.h base/unique_fd.h packet/fields.h packet/key.h
               client/batch.h client/client.h client/default_socket.h client/match.h)
  get_filename_component(folder ${header} DIRECTORY)
  install(FILES ${PROJECT_SOURCE_DIR}/lib/${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/weir/${folder}
          COMPONENT client)
endforeach()

# The library only ever grows, so any newer version will do.
write_basic_package_version_file(weir-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_SOURCE_DIR}/cmake/weir-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/weir-config-version.cmake
        DESTINATION ${package_directory} COMPONENT client)
