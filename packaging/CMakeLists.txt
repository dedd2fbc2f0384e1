# What is installed beside the programs and the library.
find_program(HELP2MAN help2man REQUIRED)
add_custom_target(man_pages ALL)
foreach(page weir.8 weirctl.8 weir-bench.1)
  get_filename_component(program ${page} NAME_WE)
  string(REGEX MATCH ".$" section ${page})
  add_custom_command(
    OUTPUT ${page}
    COMMAND ${HELP2MAN} --no-info --section=${section} --version-string=${PROJECT_VERSION} "--source=weir ${PROJECT_VERSION}"
            --include=${CMAKE_CURRENT_SOURCE_DIR}/${program}.h2m --output=${CMAKE_CURRENT_BINARY_DIR}/${page}
            "--help-option='$<TARGET_FILE:${program}>'" ./all-help.sh
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    DEPENDS ${program} all-help.sh ${program}.h2m VERBATIM)
  target_sources(man_pages PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${page})
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
  install(FILES completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME ${program})
endforeach()

install(FILES weir.schema.json DESTINATION ${CMAKE_INSTALL_DATADIR}/weir)
install(PROGRAMS ${PROJECT_SOURCE_DIR}/scripts/fastnetmon-notify.sh ${PROJECT_SOURCE_DIR}/scripts/crowdsec-bouncer.sh
        DESTINATION ${CMAKE_INSTALL_DATADIR}/weir)
install(DIRECTORY fail2ban DESTINATION ${CMAKE_INSTALL_DATADIR}/weir)
# Laid out as in the source, so that the manual's links hold.
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md TYPE DOC)
foreach(folder config docs examples)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/${folder} TYPE DOC)
endforeach()

# The units and the udev rule name the programs by their paths, and `cmake --install --prefix` may still change those.
install(CODE "
  set(bin ${CMAKE_INSTALL_BINDIR})
  get_filename_component(prefix \"\${CMAKE_INSTALL_PREFIX}/\" ABSOLUTE)
  cmake_path(ABSOLUTE_PATH bin BASE_DIRECTORY \"\${prefix}\")
  foreach(file systemd/system/weir.service systemd/system/weir-flowspec.service udev/rules.d/90-weir.rules)
    cmake_path(GET file FILENAME name)
    set(target \"\$ENV{DESTDIR}\${prefix}/lib/\${file}\")
    message(STATUS \"Installing: \${target}\")
    configure_file(\"${CMAKE_CURRENT_SOURCE_DIR}/\${name}.in\" \"\${target}\" @ONLY NO_SOURCE_PERMISSIONS)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES \"\${prefix}/lib/\${file}\")
  endforeach()")
