# The programs that test our operators on every system.
file(GLOB KERNEL_CHECKS CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/kernels/*.c)
add_executable(kernel_checks ${KERNEL_CHECKS})
target_include_directories(kernel_checks PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(kernel_checks PRIVATE -O1)
target_compile_definitions(kernel_checks PRIVATE _USE_MATH_DEFINES)
target_link_libraries(kernel_checks PRIVATE ortscope_kernels)

add_executable(run_model ${CMAKE_CURRENT_LIST_DIR}/run_model.c)
target_link_libraries(run_model PRIVATE ortscope_core)
