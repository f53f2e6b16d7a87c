# The one place that chooses the operating system's folders of src/os, and what they link to.
if(WIN32)
  set(SYSTEM_FOLDERS windows)
  set(SYSTEM_DEFINITIONS WIN32_LEAN_AND_MEAN NOGDI _WIN32_WINNT=0x0A00)
  set(SYSTEM_LIBRARIES ntdll advapi32)
  # MinGW's own printf and strtod follow ISO C, and round as Linux's do.
  add_compile_definitions(__USE_MINGW_ANSI_STDIO=1)
  # Its isnan and isfinite draw this warning for every double.
  add_compile_options(-Wno-float-conversion)
  # Our binaries need no DLL beyond Windows' own. The stack is as large as on Linux.
  add_link_options(-static LINKER:--stack,0x800000)
  # GCC aligns Windows' stack to only 16 bytes, and yet moves wider vectors to and from it with
  # instructions that need them aligned (its bug 54412). The assembler replaces those instructions.
  if(CMAKE_C_COMPILER_ID STREQUAL GNU)
    set(WIDE_VECTOR_OPTIONS -Wa,-muse-unaligned-vector-move)
  endif()
  set(ZLIB_USE_STATIC_LIBS ON)
elseif(CMAKE_SYSTEM_NAME STREQUAL Linux)
  set(SYSTEM_FOLDERS posix linux)
  set(SYSTEM_DEFINITIONS _GNU_SOURCE)
  find_package(Threads REQUIRED)
  set(SYSTEM_LIBRARIES Threads::Threads ${CMAKE_DL_LIBS})
else()
  message(FATAL_ERROR "src/os has no folder for ${CMAKE_SYSTEM_NAME}; use Linux or Windows")
endif()

# system_sources(OUT NAME...) gives this system's files of those names, as far as it has them.
function(system_sources out)
  foreach(name ${ARGN})
    foreach(folder ${SYSTEM_FOLDERS})
      list(APPEND patterns ${PROJECT_SOURCE_DIR}/src/os/${folder}/${name}.c)
    endforeach()
  endforeach()
  file(GLOB found CONFIGURE_DEPENDS ${patterns})
  set(${out} ${found} PARENT_SCOPE)
endfunction()

# Everywhere else Linux's headers declare only ISO C, so the compiler refuses the rest.
system_sources(SYSTEM_SOURCES *)
set_source_files_properties(${SYSTEM_SOURCES} PROPERTIES COMPILE_DEFINITIONS "${SYSTEM_DEFINITIONS}")
