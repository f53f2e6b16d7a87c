#!/usr/bin/env bash
# usage: wheels.sh [linux] [windows]
# Builds wheels for x86-64 into build/wheels. ortscope has no Python extension, so one wheel serves
# every Python of its system.
set -euo pipefail
cd "$(dirname "$0")/.."
export CMAKE_BUILD_PARALLEL_LEVEL=${JOBS:-$(nproc)}
tools=$PWD/build/venv/bin

# build_wheel NAME OUTPUT_FOLDER SETTING...
build_wheel() {
    local settings=("build-dir=build/wheel-$1" "${@:3}")
    "$tools/python" -m pip wheel --quiet --disable-pip-version-check --no-index --no-deps \
        --no-build-isolation --wheel-dir "$2" "${settings[@]/#/--config-settings=}" .
}

# The compiler in build/manylinux links against glibc 2.28, which ONNX Runtime's own wheels need too.
# auditwheel refuses the tag if any file needs more than that.
linux() {
    local toolchain=$PWD/build/manylinux draft=build/wheel-linux/draft
    rm -rf $draft build/wheels/*linux*.whl
    build_wheel linux $draft "cmake.define.CMAKE_PREFIX_PATH=$toolchain" \
        "cmake.define.CMAKE_C_COMPILER=$toolchain/bin/x86_64-conda-linux-gnu-gcc"
    PATH=$tools:$PATH auditwheel repair --only-plat --plat manylinux_2_28_x86_64 \
        --wheel-dir build/wheels $draft/*.whl
}

windows() {
    rm -f build/wheels/*win_amd64.whl
    build_wheel windows build/wheels wheel.tags=py3-none-win_amd64 \
        "cmake.toolchain-file=$PWD/cmake/windows.cmake"
}

[ $# != 0 ] || set -- linux windows
for system in "$@"; do
    case $system in
    linux | windows) "$system" ;;
    *) echo "wheels.sh: there is no wheel for \"$system\"; name linux or windows" >&2 && exit 2 ;;
    esac
done
ls build/wheels/*.whl
