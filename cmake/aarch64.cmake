# The toolchain of `make arm`: Debian's cross compiler, and the zlib that scripts/setup.sh fetches.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)

set(CMAKE_FIND_ROOT_PATH /usr/aarch64-linux-gnu)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)

# The static library, so that the program needs nothing from this checkout.
get_filename_component(ARM_ZLIB ${CMAKE_CURRENT_LIST_DIR}/../build/arm-zlib ABSOLUTE)
set(ZLIB_INCLUDE_DIR ${ARM_ZLIB}/include CACHE PATH "")
set(ZLIB_LIBRARY ${ARM_ZLIB}/lib/libz.a CACHE FILEPATH "")
