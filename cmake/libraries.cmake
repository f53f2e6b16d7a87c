# libortscope, shared and static: the core's objects behind include/ortscope.h.

add_library(ortscope_shared SHARED $<TARGET_OBJECTS:ortscope_core>)
add_library(ortscope_static STATIC $<TARGET_OBJECTS:ortscope_core>)
foreach(target ortscope_shared ortscope_static)
  add_dependencies(${target} ortscope_core)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ortscope LINKER_LANGUAGE C
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib
                        ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
  target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${target} PRIVATE ${CORE_LIBRARIES})
endforeach()

# The objects do not mark a DLL's exports, or every program that holds them would export them too.
set(EXPORTS ${CMAKE_CURRENT_LIST_DIR}/libortscope.map)
set_target_properties(ortscope_shared PROPERTIES LINK_DEPENDS ${EXPORTS})
target_link_options(ortscope_shared PRIVATE LINKER:--version-script=${EXPORTS},--gc-sections)
if(WIN32)
  set_target_properties(ortscope_shared PROPERTIES PREFIX "")
  target_link_options(ortscope_shared PRIVATE LINKER:--export-all-symbols)
else()
  # An application keeps the table that ortscope_ort_wrap gave it, so the library is never unloaded.
  target_link_options(ortscope_shared PRIVATE LINKER:-z,nodelete)
endif()

# A wheel cannot hold links, so there the library has one name.
if(NOT SKBUILD AND NOT WIN32)
  set_target_properties(ortscope_shared PROPERTIES VERSION ${PROJECT_VERSION}
                        SOVERSION ${PROJECT_VERSION_MAJOR})
endif()
