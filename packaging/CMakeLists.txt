include(GNUInstallDirs)
option(ROWFOLD_DEB "Also install /etc/rowfold, and set up CPack to make a .deb" OFF)

add_executable(fill_manual fill_manual.c completion.c man_page.c option_tables.c)
target_link_libraries(fill_manual PRIVATE commands)

function(fill template output)
  add_custom_command(OUTPUT ${output} DEPENDS fill_manual ${template} VERBATIM
                     COMMAND fill_manual ${template} > ${output}.new
                     COMMAND ${CMAKE_COMMAND} -E rename ${output}.new ${output})
endfunction()

set(made ${CMAKE_CURRENT_BINARY_DIR})
fill(${CMAKE_CURRENT_SOURCE_DIR}/rowfold.1 ${made}/rowfold.1)
fill(${CMAKE_CURRENT_SOURCE_DIR}/completion.sh ${made}/completion.sh)
fill(${PROJECT_SOURCE_DIR}/docs/configuration.md ${made}/configuration.md)
add_custom_command(OUTPUT ${made}/rowfold.1.gz DEPENDS ${made}/rowfold.1 COMMAND gzip -9nkf ${made}/rowfold.1)
add_custom_target(manual ALL DEPENDS ${made}/rowfold.1.gz ${made}/completion.sh)
add_custom_target(update-docs DEPENDS ${made}/configuration.md
                  COMMAND ${CMAKE_COMMAND} -E copy_if_different ${made}/configuration.md
                          ${PROJECT_SOURCE_DIR}/docs)

install(TARGETS rowfold)
install(FILES ${made}/rowfold.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${made}/completion.sh DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
        RENAME rowfold)
install(FILES ../README.md ../CHANGELOG.md ../CONTRIBUTING.md TYPE DOC)
install(DIRECTORY ../docs ../etc TYPE DOC)

# The unit names the program's path, which `cmake --install --prefix` can still change.
install(CODE "
  set(program \"${CMAKE_INSTALL_BINDIR}/rowfold\")
  cmake_path(ABSOLUTE_PATH program BASE_DIRECTORY \"\${CMAKE_INSTALL_PREFIX}\")
  configure_file(\"${CMAKE_CURRENT_SOURCE_DIR}/rowfold.service.in\" \"${made}/rowfold.service\" @ONLY)")
install(FILES ${made}/rowfold.service DESTINATION lib/systemd/system)

if(ROWFOLD_DEB)
  install(FILES ../etc/rowfold.yaml ../etc/environment DESTINATION /etc/rowfold
          PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ)
  # `data_dir` defaults to `data` beside the configuration, where the service may not write.
  file(CREATE_LINK /var/lib/rowfold ${made}/data SYMBOLIC)
  install(FILES ${made}/data DESTINATION /etc/rowfold)

  set(CPACK_GENERATOR DEB)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_CONTACT "rowfold maintainers <root@localhost>" CACHE STRING "The .deb's maintainer")
  set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "folds MySQL and MariaDB rows into nested JSON documents")
  set(CPACK_PACKAGE_DESCRIPTION "From one definition of a document, rowfold writes full exports as compressed
files, publishes changes to Kafka or to files, and resends documents on request.")
  set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ
      GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION database)
  # This finds libmariadb3, which also holds the authentication plugins that it loads at run time.
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "ca-certificates, init-system-helpers, passwd, tzdata")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "bash-completion, libsasl2-modules-gssapi-mit")
  set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
  foreach(name conffiles postinst prerm postrm)
    list(APPEND CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_SOURCE_DIR}/debian/${name})
  endforeach()
  include(CPack)
endif()
