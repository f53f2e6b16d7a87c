# What `record` puts into a program: a library to preload, and the hook for Python.

# It goes into programs that are not sanitized, so it is built from its own objects, without.
file(GLOB CAPTURE_SOURCES CONFIGURE_DEPENDS src/capture/preload/*.c src/capture/*.c src/base/*.c
     src/os/*.c)
if(WIN32)
  list(FILTER CAPTURE_SOURCES EXCLUDE REGEX "/preload\\.c$")
endif()
add_library(ortscope_capture MODULE ${CAPTURE_SOURCES} ${SYSTEM_SOURCES} src/io/file.c
            src/io/writer.c src/io/protection.c src/trace/spool.c src/ort/library.c
            src/io/wire/codec.c src/io/wire/protobuf.c)
set_target_properties(ortscope_capture PROPERTIES C_VISIBILITY_PRESET hidden
                      LIBRARY_OUTPUT_DIRECTORY ${PRIVATE_DIR})
target_include_directories(ortscope_capture PRIVATE src include)
target_compile_options(ortscope_capture PRIVATE -fno-sanitize=all -ffunction-sections)
target_link_options(ortscope_capture PRIVATE -fno-sanitize=all LINKER:--gc-sections)
target_link_libraries(ortscope_capture PRIVATE ${SYSTEM_LIBRARIES} m)
if(WIN32)
  set_target_properties(ortscope_capture PROPERTIES PREFIX "")
  target_link_options(ortscope_capture PRIVATE
                      LINKER:--export-all-symbols,--version-script=${EXPORTS})
else()
  target_link_options(ortscope_capture PRIVATE LINKER:-Bsymbolic,-z,defs)
endif()
set_source_files_properties(src/capture/preload/preload.c PROPERTIES
                            COMPILE_OPTIONS "-O2;-foptimize-sibling-calls")

configure_file(python/hook/sitecustomize.py ${PRIVATE_DIR}/python/sitecustomize.py COPYONLY)
configure_file(python/ortscope/_hook.py ${PRIVATE_DIR}/python/_ortscope_hook.py COPYONLY)
