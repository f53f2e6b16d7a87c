add_compile_definitions(_GNU_SOURCE)

include(helpers/operators.cmake)

# The tests of the build for Arm need no other program.
if(CMAKE_CROSSCOMPILING)
  return()
endif()

find_library(CMOCKA_LIBRARY cmocka REQUIRED)

file(GLOB UNIT_SOURCES CONFIGURE_DEPENDS unit/*.c)
add_executable(unit_tests ${UNIT_SOURCES})
target_link_libraries(unit_tests PRIVATE ortscope_core ${CMOCKA_LIBRARY})

add_executable(api_windows helpers/api_windows.c)
target_link_libraries(api_windows PRIVATE ortscope_core)

add_executable(plain_app helpers/plain_app.c)
target_include_directories(plain_app PRIVATE ../src)
target_compile_options(plain_app PRIVATE -fno-sanitize=all)
target_link_options(plain_app PRIVATE -fno-sanitize=all)
target_link_libraries(plain_app PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

add_library(faulty_ort MODULE helpers/faulty_ort.c)
target_include_directories(faulty_ort PRIVATE ../src)
target_link_libraries(faulty_ort PRIVATE ${CMAKE_DL_LIBS})

add_library(steady_clock MODULE helpers/steady_clock.c)
target_compile_options(steady_clock PRIVATE -fno-sanitize=all)
target_link_options(steady_clock PRIVATE -fno-sanitize=all)
target_link_libraries(steady_clock PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

add_library(fake_nvml MODULE helpers/fake_nvml.c)
set_target_properties(fake_nvml PROPERTIES OUTPUT_NAME nvidia-ml SUFFIX .so.1
                      LIBRARY_OUTPUT_DIRECTORY nvml)

add_executable(bare_loop ../bench/bare_loop.c)
target_link_libraries(bare_loop PRIVATE ortscope_core)

add_executable(api_reader helpers/api_reader.c)
target_link_libraries(api_reader PRIVATE ortscope_shared)

# Compiled here for the warnings and the linter. tests/api/test_install.py links and runs it.
set(ORT_HEADERS ${PROJECT_SOURCE_DIR}/build/ort-header/include/onnxruntime/core/session)
if(EXISTS ${ORT_HEADERS})
  add_library(example_window OBJECT ../examples/window.c)
  target_include_directories(example_window SYSTEM PRIVATE ${ORT_HEADERS})
  target_link_libraries(example_window PRIVATE ortscope_shared)
  target_compile_options(example_window PRIVATE -Wall -Wextra $<$<BOOL:${ORTSCOPE_STRICT}>:-Werror>)
endif()

# Compiled here for the linter. cuda/stand_in/build.py links it.
set(CUDA_HEADERS ${PROJECT_SOURCE_DIR}/build/cuda/toolkit/nvidia/cu13/include)
if(EXISTS ${CUDA_HEADERS})
  file(GLOB STAND_IN_SOURCES CONFIGURE_DEPENDS cuda/stand_in/*.c)
  add_library(stand_in OBJECT EXCLUDE_FROM_ALL ${STAND_IN_SOURCES})
  target_include_directories(stand_in SYSTEM PRIVATE ${CUDA_HEADERS})
endif()

add_executable(inferred_facts helpers/inferred_facts.c helpers/size_text.c)
target_link_libraries(inferred_facts PRIVATE ortscope_core)

add_executable(intervals helpers/intervals.c)
target_link_libraries(intervals PRIVATE ortscope_core)

# The same checks of the CUDA kernels run each thread on the host, or launch them on a GPU.
function(cuda_checks target kernels)
  add_executable(${target} helpers/cuda_kernels/gated.c helpers/cuda_kernels/deformable.c
                 helpers/kernels/guard.c ${ARGN})
  target_include_directories(${target} PRIVATE ../src)
  target_compile_options(${target} PRIVATE -O1)
  target_link_libraries(${target} PRIVATE ${kernels} ortscope_kernels)
endfunction()
cuda_checks(cuda_kernels_on_host ortscope_cuda_plans helpers/cuda_kernels/on_host.c)
if(TARGET ortscope_cuda_kernels)
  cuda_checks(cuda_kernels_on_gpu ortscope_cuda_kernels helpers/cuda_kernels/on_gpu.c
              helpers/cuda_kernels/gpu.c helpers/cuda_kernels/timing.c)
endif()

# With libFuzzer, `make fuzz` searches. Without it, the program replays files.
add_library(fuzz_readers OBJECT fuzz/readers.c fuzz/folders.c fuzz/names.c)
target_link_libraries(fuzz_readers PUBLIC ortscope_core)
add_library(fuzz_mapped_ends STATIC fuzz/mapped_ends.c)
if(ORTSCOPE_SANITIZE MATCHES fuzzer)
  target_link_libraries(fuzz_readers PUBLIC fuzz_mapped_ends)
  target_link_options(fuzz_readers PUBLIC -fsanitize=fuzzer LINKER:--wrap=mmap,--wrap=munmap)
else()
  target_sources(fuzz_readers PRIVATE fuzz/replay.c)
endif()
add_executable(fuzz)
target_link_libraries(fuzz PRIVATE fuzz_readers)

# The same program with Windows' rules for paths and quotes.
add_executable(fuzz_windows_names ../src/os/path.c ../src/os/shell.c)
target_compile_definitions(fuzz_windows_names PRIVATE _WIN32)
target_link_libraries(fuzz_windows_names PRIVATE fuzz_readers)

add_executable(rewrite_model helpers/rewrite_model.c)
target_link_libraries(rewrite_model PRIVATE ortscope_core)

add_executable(meter_calls helpers/meter_calls.c)
target_link_libraries(meter_calls PRIVATE ortscope_core)
