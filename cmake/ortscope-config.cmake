# find_package(ortscope) gives ortscope::ortscope, the shared library. It also gives
# ortscope::static where zlib's development files are installed, which only that one needs.
include("${CMAKE_CURRENT_LIST_DIR}/ortscope-targets.cmake")

find_package(Threads QUIET)
find_package(ZLIB QUIET)
if(Threads_FOUND AND ZLIB_FOUND)
  include("${CMAKE_CURRENT_LIST_DIR}/ortscope-static-targets.cmake")
endif()
