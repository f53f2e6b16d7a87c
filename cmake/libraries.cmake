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

# It is never unloaded, because an application keeps the table that ortscope_ort_wrap gave it.
set(EXPORTS ${CMAKE_CURRENT_LIST_DIR}/libortscope.map)
set_target_properties(ortscope_shared PROPERTIES LINK_DEPENDS ${EXPORTS})
target_link_options(ortscope_shared PRIVATE
                    LINKER:--version-script=${EXPORTS},--gc-sections,-z,nodelete)

# A wheel cannot hold links, so there the library has one name.
if(NOT SKBUILD)
  set_target_properties(ortscope_shared PROPERTIES VERSION ${PROJECT_VERSION}
                        SOVERSION ${PROJECT_VERSION_MAJOR})
endif()
