#!/usr/bin/env bash
# usage: lint.sh BUILD WINDOWS_BUILD
# The formatters, the linters, and the checks of layers, of circles and of the ABI.
set -euo pipefail
build=$1
windows_build=$2
tools=build/venv/bin
header=build/ort-header/include/onnxruntime/core/session
files() { git ls-files --cached --others --exclude-standard "$@"; }
set -x

files '*.c' '*.h' '*.cu' | xargs clang-format --dry-run --Werror
$tools/ruff format --check --quiet
$tools/ruff check --quiet
$tools/mypy
$tools/python scripts/check_layers.py src
$tools/python scripts/check_circles.py "$build"
$tools/python scripts/check_circles.py "$windows_build"
"${CC:-cc}" -std=c11 -fsyntax-only -Isrc -isystem $header scripts/check_abi.c
clang-tidy --quiet scripts/check_abi.c -- -std=c11 -Isrc -isystem $header 2>/dev/null
files '*.c' ':!scripts' ':!*/windows/*' |
    xargs -P "$(nproc)" -n 4 clang-tidy --quiet -p "$build" 2>/dev/null
# Windows gives the same handle as a number in one call and as a pointer in the next.
files '*/windows/*.c' | xargs -P "$(nproc)" -n 4 clang-tidy --quiet -p "$windows_build" \
    --extra-arg=--target=x86_64-w64-mingw32 --checks=-performance-no-int-to-ptr 2>/dev/null
