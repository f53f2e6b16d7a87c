#!/usr/bin/env bash
# usage: setup.sh build|windows|arm|test-arm|wheels|demo|test|test-windows|test-cuda|lint|bench|fuzz|ci
# Installs what a make target needs and this machine lacks, and says what it installs.
# `ci` is only what .ci/run needs to start compiling.
set -euo pipefail
cd "$(dirname "$0")/.."

required=()
optional=()

has_program() { command -v "$1" >/dev/null; }
has_header() { echo "#include <$1>" | "${CC:-cc}" -E - >/dev/null 2>&1; }
has_python() { python3 -c "import $1" 2>/dev/null; }
has_wine() { [ -x /usr/lib/wine/wine64 ] || has_program wine; }
# Debian packs it apart. Without it, Linux now and then puts the heap at an address that Wine needs,
# and the program ends silently before it has started.
has_wine_preloader() { has_wine && { [ ! -x /usr/lib/wine/wine64 ] || [ -x /usr/lib/wine/wine64-preloader ]; }; }
has_gpu() { nvidia-smi --list-gpus >/dev/null 2>&1; }
has_swiftshader() { compgen -G '/usr/lib*/chromium*/vk_swiftshader_icd.json' >/dev/null; }
has_vulkan() { PATH=$PATH:/sbin:/usr/sbin ldconfig -p | grep 'libvulkan\.so\.1 ' >/dev/null; }

# need PACKAGE CHECK... and want PACKAGE CHECK...: a missing `want` only turns a feature off.
need() { "${@:2}" || required+=("$1"); }
want() { "${@:2}" || optional+=("$1"); }

apt_install() {
    local sudo=()
    [ "$(id -u)" = 0 ] || sudo=(sudo)
    [ -t 0 ] || [ ${#sudo[@]} = 0 ] || sudo+=(-n)
    has_program apt-get || return 1
    echo "setup: installing with apt-get: $*"
    [ -n "${has_updated:-}" ] || "${sudo[@]}" apt-get update -qq || true
    has_updated=1
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends "$@" >/dev/null
}

install_packages() {
    if [ ${#required[@]} != 0 ] && ! apt_install "${required[@]}"; then
        echo "setup: install these (Debian's names) and run make again: ${required[*]}" >&2
        exit 1
    fi
    local untried=()
    for package in "${optional[@]}"; do
        [ -e "build/setup/without-$package" ] || untried+=("$package")
    done
    if [ ${#untried[@]} -gt 1 ] && apt_install "${untried[@]}"; then return; fi
    for package in "${untried[@]}"; do
        apt_install "$package" && continue
        echo "setup: going on without $package" >&2
        mkdir -p build/setup && touch "build/setup/without-$package"
    done
}

make_venv() {
    cmp -s requirements-dev.txt build/venv/installed.txt && return
    echo "setup: installing with pip into build/venv: $(grep -v '^#' requirements-dev.txt | xargs)"
    python3 -m venv build/venv
    build/venv/bin/python -m pip install --quiet -r requirements-dev.txt
    cp requirements-dev.txt build/venv/installed.txt
}

# conda_environment FOLDER ARGUMENT...
conda_environment() {
    [ ! -e "$1/.complete" ] || return 0
    for tool in micromamba mamba conda; do
        has_program $tool || continue
        echo "setup: installing from conda-forge into $1: ${*:2}"
        rm -rf "$1"
        $tool create --quiet --yes --prefix "$PWD/$1" --override-channels -c conda-forge "${@:2}" >/dev/null
        touch "$1/.complete"
        return
    done
    echo "setup: install micromamba, mamba or conda, to fetch from conda-forge: ${*:2}" >&2
    exit 1
}

fetch_ort_header() { conda_environment build/ort-header --no-deps 'onnxruntime-cpp=1.24.2=*_cpu'; }

# Debian has a zlib for Arm only as a package of a foreign architecture, which dpkg must be set up for.
fetch_arm_zlib() { CONDA_SUBDIR=linux-aarch64 conda_environment build/arm-zlib --no-deps zlib; }

# A compiler that links against an old glibc. Its `specs` file would put this folder on the search
# path of everything that it builds.
fetch_manylinux_compiler() {
    conda_environment build/manylinux gcc_impl_linux-64=12 sysroot_linux-64=2.28 zlib
    rm -f build/manylinux/lib/gcc/*/*/specs
}

# genai's model builder needs a newer transformers than the exports do, and shares their PyTorch.
make_genai_builder() {
    [ ! -e build/genai-builder/.complete ] || return 0
    local packages=("$(grep '^onnxruntime-genai' requirements-dev.txt)" transformers==5.5.4 onnx-ir)
    echo "setup: installing with pip into build/genai-builder: ${packages[*]}"
    build/torch/bin/python -m venv --system-site-packages build/genai-builder
    build/genai-builder/bin/python -m pip install --quiet "${packages[@]}"
    touch build/genai-builder/.complete
}

# Optimum exports whole pipelines and runs them, with the exports' PyTorch and transformers.
make_optimum() {
    [ ! -e build/optimum/.complete ] || return 0
    local packages=(optimum-onnx==0.1.0 timm onnxscript "$(grep '^onnxruntime==' requirements-dev.txt)")
    echo "setup: installing with pip into build/optimum: ${packages[*]}"
    build/torch/bin/python -m venv --system-site-packages build/optimum
    build/optimum/bin/python -m pip install --quiet "${packages[@]}"
    touch build/optimum/.complete
}

# Without its dependencies, since one of them sends usage data.
install_openvino() {
    [ ! -e build/openvino/openvino ] || return 0
    echo "setup: installing with pip into build/openvino: openvino"
    build/venv/bin/python -m pip install --quiet --no-deps --target build/openvino openvino
}

# pip_folder FOLDER ARGUMENT...
pip_folder() {
    [ "$(cat "$1/installed.txt" 2>/dev/null)" != "${*:2}" ] || return 0
    echo "setup: installing with pip into $1: ${*:2}"
    rm -rf "$1"
    build/venv/bin/python -m pip install --quiet --no-compile --target "$1" "${@:2}"
    echo "${*:2}" >"$1/installed.txt"
}

# Wine 8 lacks functions that NumPy 2 calls. `lib` holds only pip, and Wine would take it for `Lib`.
install_windows_python() {
    local wheels=(--no-deps --platform=win_amd64 --python-version=3.11 --only-binary=:all:)
    conda_environment build/windows-python --platform win-64 python=3.11
    rm -rf build/windows-python/lib
    pip_folder build/windows-python/Lib/site-packages "${wheels[@]}" numpy==1.26.4 \
        "$(grep '^onnxruntime==' requirements-dev.txt)"
    pip_folder build/windows-python/ort-1.24.3 "${wheels[@]}" onnxruntime==1.24.3
}

install_cuda_toolkit() {
    pip_folder build/cuda/toolkit nvidia-{cuda-nvcc,cuda-crt,nvvm,cuda-runtime,cuda-cccl}'==13.0.*'
}

# With a GPU, NVIDIA's own libraries come with the provider. Without one, the stand-in replaces them.
install_cuda_provider() {
    local release genai
    release=$(sed -n 's/^onnxruntime==//p' requirements-dev.txt)
    genai=onnxruntime-genai-cuda==$(sed -n 's/^onnxruntime-genai==//p' requirements-dev.txt)
    if has_gpu; then
        pip_folder build/cuda/site "onnxruntime-gpu[cuda,cudnn]==$release" "$genai"
    else
        pip_folder build/cuda/site --no-deps "onnxruntime-gpu==$release" "$genai"
        build/venv/bin/python tests/cuda/stand_in/build.py \
            build/cuda/{site,driver,toolkit/nvidia/cu13/include}
    fi
}

target=$1
need build-essential has_program "${CC:-cc}"
need cmake has_program cmake
need zlib1g-dev has_header zlib.h
if [[ $target =~ ^(windows|wheels|test-windows|lint)$ ]]; then
    need gcc-mingw-w64-x86-64-posix has_program x86_64-w64-mingw32-gcc-posix
    need libz-mingw-w64-dev test -e /usr/x86_64-w64-mingw32/lib/libz.a
fi
if [ "$target" = test-windows ]; then
    need wine64 has_wine
    want wine64-preloader has_wine_preloader
fi
if [ "$target" = demo ]; then
    need curl has_program curl
    need python3 has_program python3
    need python3-pip has_python pip
elif [ "$target" = ci ]; then
    need libcmocka-dev has_header cmocka.h
    need ccache has_program ccache
elif ! [[ $target =~ ^(build|windows|arm)$ ]]; then
    need python3-venv has_python ensurepip
    need python3-pip has_python pip
    need npm has_program npm
    need libcmocka-dev has_header cmocka.h
    need git has_program git
    need pkg-config has_program pkg-config
    want locales test -e /usr/share/i18n/locales/de_DE
    want libvulkan1 has_vulkan
    want chromium-common has_swiftshader
    want chromium has_program chromium
fi
if [ "$target" = test ]; then
    want ccache has_program ccache
    want zsh has_program zsh
    want fish has_program fish
fi
if [[ $target =~ ^(arm|test-arm)$ ]]; then
    need gcc-aarch64-linux-gnu has_program aarch64-linux-gnu-gcc
    need libc6-dev-arm64-cross test -e /usr/aarch64-linux-gnu/lib/libc.a
fi
if [ "$target" = test-arm ]; then
    need libstdc++6-arm64-cross test -e /usr/aarch64-linux-gnu/lib/libstdc++.so.6
    need qemu-user has_program qemu-aarch64
fi
if [ "$target" = lint ]; then
    need clang-format has_program clang-format
    need clang-tidy has_program clang-tidy
fi
if [ "$target" = bench ]; then
    need espeak-ng has_program espeak-ng
fi
if [ "$target" = fuzz ]; then
    need clang has_program clang
    need libclang-rt-dev compgen -G '/usr/lib*/llvm*/lib/clang/*/lib/*/libclang_rt.fuzzer*'
fi
install_packages

case $target in
fuzz) make_venv ;;
test-windows)
    make_venv
    install_windows_python
    ;;
test)
    make_venv
    # Without it, the tests that compile against ONNX Runtime's own header are skipped.
    if has_program micromamba || has_program mamba || has_program conda; then fetch_ort_header; fi
    ;;
arm) fetch_arm_zlib ;;
test-arm)
    make_venv
    fetch_arm_zlib
    ;;
test-cuda)
    make_venv
    fetch_ort_header
    install_cuda_toolkit
    install_cuda_provider
    ;;
wheels)
    make_venv
    fetch_manylinux_compiler
    install_cuda_toolkit
    ;;
lint)
    make_venv
    fetch_ort_header
    install_cuda_toolkit
    ;;
bench)
    make_venv
    conda_environment build/torch python=3.11 pytorch-cpu=2.8.0 transformers=4.57.6 torchvision onnx
    make_genai_builder
    make_optimum
    install_openvino
    scripts/build_llama_cpp.sh
    if has_gpu; then
        install_cuda_toolkit
        install_cuda_provider
    fi
    ;;
esac
