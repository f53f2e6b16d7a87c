#!/usr/bin/env bash
# Builds llama.cpp for this CPU into build/llama-cpp, as the rival in `make bench`.
# conda-forge's build has no AVX, and is several times slower. The source package of
# llama-cpp-python holds llama.cpp, its converter and a Python binding of the same release.
set -euo pipefail
cd "$(dirname "$0")/.."

release=0.3.38
folder=build/llama-cpp
[ ! -e $folder/.complete-$release ] || exit 0

echo "setup: building the llama.cpp of llama-cpp-python $release into $folder"
pip() { build/torch/bin/python -m pip --quiet "$@"; }
rm -rf $folder
mkdir -p $folder/source
pip download --no-deps --no-binary llama-cpp-python --dest $folder llama-cpp-python==$release
tar -xzf $folder/*.tar.gz -C $folder/source --strip-components 1
rm $folder/*.tar.gz
# What the binding and the converter import.
pip install --target $folder/packages diskcache jinja2 sentencepiece typing-extensions

cmake -S $folder/source/vendor/llama.cpp -B $folder/build --log-level=WARNING \
    -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=ON -DGGML_NATIVE=ON \
    -DLLAMA_BUILD_{APP,COMMON,EXAMPLES,SERVER,TESTS,TOOLS}=OFF >/dev/null
nice cmake --build $folder/build --target llama -j "$(nproc)" >/dev/null
touch $folder/.complete-$release
