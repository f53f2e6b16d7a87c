# Installation. Each part finds the others by relative paths, so the whole can be moved.
# The component `runtime` is what a Python wheel holds.
include(CMakePackageConfigHelpers)
set(PACKAGE_DIR ${CMAKE_INSTALL_LIBDIR}/cmake/ortscope)

install(TARGETS ortscope RUNTIME COMPONENT runtime)
file(MAKE_DIRECTORY ${PRIVATE_DIR})
install(DIRECTORY ${PRIVATE_DIR}/ DESTINATION ${CMAKE_INSTALL_LIBDIR}/ortscope COMPONENT runtime
        PATTERN __pycache__ EXCLUDE)
install(FILES web/ortscope-capture.js DESTINATION ${CMAKE_INSTALL_DATADIR}/ortscope
        COMPONENT runtime)

set_target_properties(ortscope_shared PROPERTIES EXPORT_NAME ortscope)
set_target_properties(ortscope_static PROPERTIES EXPORT_NAME static)
install(TARGETS ortscope_shared EXPORT ortscope-targets
        LIBRARY COMPONENT runtime NAMELINK_COMPONENT development
        RUNTIME COMPONENT runtime
        ARCHIVE COMPONENT development
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS ortscope_static EXPORT ortscope-static-targets ARCHIVE COMPONENT development
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES include/ortscope.h TYPE INCLUDE COMPONENT development)

foreach(targets ortscope-targets ortscope-static-targets)
  install(EXPORT ${targets} NAMESPACE ortscope:: DESTINATION ${PACKAGE_DIR} COMPONENT development)
endforeach()
write_basic_package_version_file(ortscope-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/ortscope-config.cmake ${CMAKE_BINARY_DIR}/ortscope-config-version.cmake
        DESTINATION ${PACKAGE_DIR} COMPONENT development)

file(RELATIVE_PATH PC_INCLUDE_DIR ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(TRANSFORM SYSTEM_LIBRARIES PREPEND -l OUTPUT_VARIABLE PC_SYSTEM_LIBRARIES)
list(JOIN PC_SYSTEM_LIBRARIES " " PC_SYSTEM_LIBRARIES)
string(REPLACE -lThreads::Threads -pthread PC_SYSTEM_LIBRARIES "${PC_SYSTEM_LIBRARIES}")
configure_file(cmake/ortscope.pc.in ortscope.pc @ONLY)
install(FILES ${CMAKE_BINARY_DIR}/ortscope.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
        COMPONENT development)

# The program prints these itself, so they are left out where it cannot run.
function(install_printed what name folder)
  set(file ${CMAKE_BINARY_DIR}/printed/${name})
  add_custom_command(TARGET ortscope POST_BUILD BYPRODUCTS ${file}
                     COMMAND ortscope print ${what} > ${file} VERBATIM)
  install(FILES ${file} DESTINATION ${folder} COMPONENT manual)
endfunction()
if(NOT CMAKE_CROSSCOMPILING AND NOT ORTSCOPE_SANITIZE)
  file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/printed)
  install_printed(man ortscope.1 ${CMAKE_INSTALL_MANDIR}/man1)
  install_printed(bash ortscope ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
  install_printed(zsh _ortscope ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
  install_printed(fish ortscope.fish ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
endif()
install(DIRECTORY docs/ TYPE DOC COMPONENT manual)
install(DIRECTORY skills DESTINATION ${CMAKE_INSTALL_DATADIR}/ortscope COMPONENT runtime)

# MinGW's runtime is linked in, and its licences ask that they go with a binary.
if(MINGW)
  install(FILES /usr/share/doc/mingw-w64-common/copyright RENAME mingw-w64-licenses.txt OPTIONAL
          DESTINATION ${CMAKE_INSTALL_DATADIR}/ortscope COMPONENT runtime)
endif()
