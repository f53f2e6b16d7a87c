cmake_minimum_required(VERSION 3.16)
project(ortscope VERSION 0.1.0 LANGUAGES C)

option(ORTSCOPE_STRICT "Treat compiler warnings in src/ as errors" OFF)
option(ORTSCOPE_TESTS "Build the unit tests and the tests' helper libraries" OFF)
set(ORTSCOPE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
# A wheel is a Release build. It gets the code that is tested and measured, which is that of -O2.
string(REPLACE -O3 -O2 CMAKE_C_FLAGS_RELEASE "${CMAKE_C_FLAGS_RELEASE}")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(ORTSCOPE_SANITIZE)
  # Only fuzzing runs long enough to repay the optimizer.
  add_compile_options(-fsanitize=${ORTSCOPE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -g1 -O0)
  if(ORTSCOPE_SANITIZE MATCHES fuzzer)
    add_compile_options(-O1)
  endif()
  if(ORTSCOPE_SANITIZE MATCHES address)
    add_compile_definitions(OSC_SANITIZE_ADDRESS)
  endif()
  add_link_options(-fsanitize=${ORTSCOPE_SANITIZE})
endif()

include(cmake/system.cmake)
find_package(ZLIB REQUIRED)

# The build tree has the layout of an installation, but for the program itself.
include(GNUInstallDirs)
set(PRIVATE_DIR ${CMAKE_BINARY_DIR}/lib/ortscope)

file(GLOB_RECURSE CORE_SOURCES CONFIGURE_DEPENDS src/*.c)
file(GLOB CLI_SOURCES CONFIGURE_DEPENDS src/cli/*.c)
list(FILTER CORE_SOURCES EXCLUDE REGEX "/src/(cli|ops(/kernels)?(/cuda)?|capture/preload|os/.+)/[^/]*$")

add_library(ortscope_core STATIC ${CORE_SOURCES} ${SYSTEM_SOURCES})
set_target_properties(ortscope_core PROPERTIES POSITION_INDEPENDENT_CODE ON
                      C_VISIBILITY_PRESET hidden)
target_include_directories(ortscope_core PUBLIC src include)
target_compile_definitions(ortscope_core PUBLIC OSC_VERSION="${PROJECT_VERSION}"
                           OSC_LIBDIR="${CMAKE_INSTALL_LIBDIR}")
set(CORE_LIBRARIES ZLIB::ZLIB ${SYSTEM_LIBRARIES} m)
target_link_libraries(ortscope_core PUBLIC ${CORE_LIBRARIES})

set(LIMITS_OPTIONS -O2 -ffp-contract=fast ${WIDE_VECTOR_OPTIONS})
set_source_files_properties(src/os/limits.c PROPERTIES COMPILE_OPTIONS "${LIMITS_OPTIONS}")
# Calibrating and rounding go through billions of products, in loops that the compiler vectorizes.
file(GLOB QUANTIZE_SOURCES CONFIGURE_DEPENDS src/rewrite/quantize/*.c
  src/rewrite/half/half_weights.c)
set_source_files_properties(${QUANTIZE_SOURCES} PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")

add_executable(ortscope ${CLI_SOURCES})
target_link_libraries(ortscope PRIVATE ortscope_core)

include(cmake/report.cmake)
include(cmake/libraries.cmake)
include(cmake/install.cmake)

include(cmake/capture.cmake)
include(cmake/ops.cmake)
include(cmake/cuda_ops.cmake)

foreach(target ortscope_core ortscope ortscope_capture ${OPS_TARGETS})
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wvla -Wundef -Wformat=2 -Wstrict-prototypes
    -Wmissing-prototypes $<$<C_COMPILER_ID:Clang>:-Wno-missing-field-initializers>
    $<$<BOOL:${ORTSCOPE_STRICT}>:-Werror>)
endforeach()

if(ORTSCOPE_TESTS AND WIN32)
  add_subdirectory(tests/windows)
elseif(ORTSCOPE_TESTS)
  add_subdirectory(tests)
endif()
