# Our operators for CUDA, as a second library, which is built only where there is an nvcc. That
# compiles nothing but the GPU's code. The rest is C, and needs no header or library of NVIDIA's.
option(ORTSCOPE_CUDA "Build the CUDA kernels if nvcc is found" ON)
find_program(ORTSCOPE_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATH_SUFFIXES bin
             PATHS /usr/local/cuda ${PROJECT_SOURCE_DIR}/build/cuda/toolkit/nvidia/cu13)

# The host's tests of the kernels need the plans even without nvcc.
add_library(ortscope_cuda_plans STATIC EXCLUDE_FROM_ALL src/ops/kernels/cuda/plan.c)
ops_options(ortscope_cuda_plans)

# The code for one architecture runs on the later ones of its major version. The PTX of the first
# is for those to come.
function(choose_architectures out)
  execute_process(COMMAND ${ORTSCOPE_NVCC} --list-gpu-code OUTPUT_VARIABLE known ERROR_QUIET)
  string(REGEX MATCHALL "sm_[0-9]+" known "${known}")
  foreach(architecture sm_70 sm_75 sm_80 sm_90 sm_100 sm_110 sm_120)
    if(architecture IN_LIST known)
      list(APPEND chosen ${architecture})
    endif()
  endforeach()
  set(${out} ${chosen} PARENT_SCOPE)
endfunction()

# An nvcc may be too old, or refuse this machine's C++ compiler. The rest must build all the same.
function(check_nvcc architecture)
  set(probe ${CMAKE_BINARY_DIR}/CMakeFiles/nvcc_probe)
  file(WRITE ${probe}.cu "#if __CUDACC_VER_MAJOR__ < 12\n#error CUDA 12 or later is needed\n#endif\n")
  execute_process(COMMAND ${ORTSCOPE_NVCC} -std=c++17 -ptx -arch=${architecture} ${probe}.cu
                          -o ${probe}.ptx
                  RESULT_VARIABLE failed OUTPUT_VARIABLE said ERROR_VARIABLE said)
  if(failed)
    message(WARNING "${ORTSCOPE_NVCC} does not work, so this build has no CUDA kernels. Name "
                    "another with -DORTSCOPE_NVCC, or pass -DORTSCOPE_CUDA=OFF.\n${said}")
  else()
    set(WORKING_NVCC ${ORTSCOPE_NVCC} CACHE INTERNAL "")
  endif()
endfunction()

if(NOT ORTSCOPE_CUDA OR NOT EXISTS "${ORTSCOPE_NVCC}" OR ORTSCOPE_SANITIZE OR CMAKE_CROSSCOMPILING)
  file(REMOVE ${PRIVATE_DIR}/libortscope_cuda_ops.so) # or that of an earlier build would be installed
  return()
endif()
choose_architectures(ARCHITECTURES)
string(REGEX MATCH "[0-9]+" FIRST_ARCHITECTURE "${ARCHITECTURES}")
if(NOT WORKING_NVCC STREQUAL ORTSCOPE_NVCC)
  check_nvcc(compute_${FIRST_ARCHITECTURE})
  if(NOT WORKING_NVCC STREQUAL ORTSCOPE_NVCC)
    return()
  endif()
endif()

set(PTX compute_${FIRST_ARCHITECTURE})
list(JOIN ARCHITECTURES "," ARCHITECTURES)
get_filename_component(NVCC_FOLDER ${ORTSCOPE_NVCC} REALPATH)
get_filename_component(NVCC_FOLDER ${NVCC_FOLDER} DIRECTORY)
file(GLOB CUDA_HEADERS CONFIGURE_DEPENDS src/ops/kernels/cuda/*thread.h src/ops/kernels/cuda/list.h
     src/ops/kernels/gated.h src/ops/kernels/deformable.h)
set(CUDA_SOURCE ${PROJECT_SOURCE_DIR}/src/ops/kernels/cuda/kernels.cu)
add_custom_command(OUTPUT cuda_code.c BYPRODUCTS cuda_code.fatbin DEPENDS ${CUDA_SOURCE} ${CUDA_HEADERS}
  COMMAND ${ORTSCOPE_NVCC} -std=c++17 -fatbin -I${PROJECT_SOURCE_DIR}/src -Wno-deprecated-gpu-targets
          "-gencode=arch=${PTX},code=[${ARCHITECTURES},${PTX}]" -Xfatbin=-compress-all
          "$<$<BOOL:${ORTSCOPE_STRICT}>:--Werror=all-warnings>" ${CUDA_SOURCE} -o cuda_code.fatbin
  COMMAND ${NVCC_FOLDER}/bin2c --const --type longlong --name osc_cuda_code cuda_code.fatbin
          > cuda_code.c
  COMMENT "Building CUDA kernels for ${ARCHITECTURES}" VERBATIM COMMAND_EXPAND_LISTS)

add_library(ortscope_cuda_kernels STATIC cuda_code.c src/ops/kernels/cuda/driver.c
            src/os/posix/library.c src/os/linux/lock.c)
ops_options(ortscope_cuda_kernels)
target_link_libraries(ortscope_cuda_kernels PUBLIC ortscope_cuda_plans Threads::Threads
                      ${CMAKE_DL_LIBS})

ops_library(ortscope_cuda_ops src/ops/cuda/families.c src/ops/cuda/provider.c)
target_link_libraries(ortscope_cuda_ops PRIVATE ortscope_cuda_kernels)
