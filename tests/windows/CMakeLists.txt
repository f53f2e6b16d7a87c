# The Windows programs that the tests run under Wine.
foreach(name os_checks console)
  add_executable(${name} helpers/${name}.c)
  target_link_libraries(${name} PRIVATE ortscope_core)
endforeach()

add_library(faulty_ort MODULE helpers/faulty_ort.c)
target_include_directories(faulty_ort PRIVATE ${PROJECT_SOURCE_DIR}/src)

include(../helpers/operators.cmake)
add_executable(free_library helpers/free_library.c)

# Beside ortscope.dll, where Windows finds it.
add_executable(api_windows ../helpers/api_windows.c)
target_include_directories(api_windows PRIVATE ${PROJECT_SOURCE_DIR}/src helpers/include)
target_link_libraries(api_windows PRIVATE ortscope_shared pthread)
add_custom_command(TARGET api_windows POST_BUILD
                   COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_FILE:ortscope_shared> ortscope.dll)
