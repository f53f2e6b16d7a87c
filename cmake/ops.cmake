# Our operators, as a library that ONNX Runtime loads.

# Its speed is its purpose in any build type. A sanitized build of it loads only into a process that
# has the sanitizer's runtime, which `make sanitize` therefore preloads into Python.
function(ops_options target)
  set_target_properties(${target} PROPERTIES C_VISIBILITY_PRESET hidden
                        POSITION_INDEPENDENT_CODE ON)
  target_include_directories(${target} PRIVATE src)
  target_compile_options(${target} PRIVATE -O2 -ffp-contract=fast ${WIDE_VECTOR_OPTIONS} ${ARGN})
  set(OPS_TARGETS ${OPS_TARGETS} ${target} PARENT_SCOPE)
endfunction()

set(ISAS scalar)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  list(APPEND ISAS avx2 avx512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  list(APPEND ISAS neon)
endif()
set(FLAGS_avx2 -mavx2 -mfma -mf16c)
set(FLAGS_avx512 ${FLAGS_avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)

# What adds a dot product of bytes to each. AVX-VNNI needs GCC 11 or Clang 12.
include(CheckCCompilerFlag)
check_c_compiler_flag(-mavxvnni HAS_AVX_VNNI)
if(HAS_AVX_VNNI)
  set(DOT_FLAGS_avx2 -mavxvnni)
endif()
set(DOT_FLAGS_avx512 -mavx512vnni)
set(DOT_FLAGS_neon -march=armv8.2-a+dotprod)

# Each kernels/*_simd.c is compiled once for each instruction set, and each kernels/*_integer.c once
# more with the dot product.
file(GLOB INTEGER_SOURCES CONFIGURE_DEPENDS src/ops/kernels/*_integer.c)
file(GLOB SIMD_SOURCES CONFIGURE_DEPENDS src/ops/kernels/*_simd.c)
file(GLOB KERNEL_SOURCES CONFIGURE_DEPENDS src/ops/kernels/*.c)
list(FILTER KERNEL_SOURCES EXCLUDE REGEX "_(simd|integer)\\.c$")
system_sources(CPU_SOURCES cpu)
add_library(ortscope_kernels STATIC ${KERNEL_SOURCES} src/os/cpu.c ${CPU_SOURCES})
ops_options(ortscope_kernels)
target_link_libraries(ortscope_kernels PUBLIC m)
target_compile_definitions(ortscope_kernels PRIVATE OSC_HAS_AVX_VNNI=$<BOOL:${HAS_AVX_VNNI}>)
foreach(isa ${ISAS})
  string(TOUPPER ${isa} upper)
  add_library(ortscope_${isa} OBJECT ${SIMD_SOURCES} ${INTEGER_SOURCES})
  ops_options(ortscope_${isa} -DOSC_SIMD_${upper} ${FLAGS_${isa}})
  target_sources(ortscope_kernels PRIVATE $<TARGET_OBJECTS:ortscope_${isa}>)
  if(DOT_FLAGS_${isa})
    add_library(ortscope_${isa}_dot OBJECT ${INTEGER_SOURCES})
    ops_options(ortscope_${isa}_dot -DOSC_SIMD_${upper} -DOSC_SIMD_DOT ${FLAGS_${isa}}
                ${DOT_FLAGS_${isa}})
    target_sources(ortscope_kernels PRIVATE $<TARGET_OBJECTS:ortscope_${isa}_dot>)
  endif()
endforeach()

# Sessions keep pointers into a library after their options have closed it, hence nodelete.
# On Windows, os/windows/stay_loaded.c does the same.
function(ops_library target)
  add_library(${target} MODULE ${ARGN} $<TARGET_OBJECTS:ortscope_shared_ops>)
  ops_options(${target})
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PRIVATE_DIR})
  set(exports ${PROJECT_SOURCE_DIR}/cmake/ops.map)
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${exports})
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports})
  if(WIN32)
    set_target_properties(${target} PROPERTIES PREFIX "")
    target_link_options(${target} PRIVATE LINKER:--export-all-symbols)
  else()
    target_link_options(${target} PRIVATE LINKER:-z,nodelete)
  endif()
  if(NOT WIN32 AND NOT ORTSCOPE_SANITIZE)
    target_link_options(${target} PRIVATE LINKER:-z,defs)
  endif()
  set(OPS_TARGETS ${OPS_TARGETS} PARENT_SCOPE)
endfunction()

# The CUDA library has these files too.
file(GLOB OPS_SOURCES CONFIGURE_DEPENDS src/ops/*.c)
set(SHARED_OPS_SOURCES ${OPS_SOURCES})
list(FILTER SHARED_OPS_SOURCES INCLUDE REGEX "/(library|schema|node|call|pool|gated|deformable)\\.c$")
list(REMOVE_ITEM OPS_SOURCES ${SHARED_OPS_SOURCES})
add_library(ortscope_shared_ops OBJECT ${SHARED_OPS_SOURCES})
ops_options(ortscope_shared_ops)

system_sources(OPS_SYSTEM_SOURCES lock patch stay_loaded)
ops_library(ortscope_ops ${OPS_SOURCES} ${OPS_SYSTEM_SOURCES})
target_link_libraries(ortscope_ops PRIVATE ortscope_kernels ${SYSTEM_LIBRARIES})
