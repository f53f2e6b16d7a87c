#!/usr/bin/env bash
# usage: demo.sh BUILD
# Profiles a real model on the pinned ONNX Runtime, and then optimizes it. With no hub in reach, the
# model is a generated one.
set -euo pipefail
build=$1
release=$(sed -n 's/.*OSC_PINNED_RELEASE "\(.*\)"/\1/p' src/runtime/runtimes.h)
name=Xenova/all-MiniLM-L6-v2
model=$build/models/all-MiniLM-L6-v2.onnx

mkdir -p "$build/models"
if [ ! -s "$model" ]; then
    echo "demo: downloading $name (90 MB) into $build/models"
    if curl --fail --location --silent --show-error --connect-timeout 15 --speed-time 60 \
        --speed-limit 1000 --output "$model.part" \
        "${HF_ENDPOINT:-https://huggingface.co}/$name/resolve/main/onnx/model.onnx"; then
        mv "$model.part" "$model"
    else
        rm -f "$model.part"
        model=$build/models/small-encoder.onnx
        echo "demo: the hub is out of reach, so generating $model instead"
        python3 scripts/demo_model.py "$model"
    fi
fi
echo "demo: ONNX Runtime $release is fetched into your cache, unless it is there already"
echo
echo "\$ $build/ortscope profile $model --ort $release"
"$build/ortscope" profile "$model" --ort "$release"

# One thread shows the gain on any machine, also beside other work.
optimized=$build/models/optimized.onnx
echo
echo "\$ $build/ortscope optimize $model $optimized --ort $release --threads 1"
"$build/ortscope" optimize "$model" "$optimized" --ort "$release" --threads 1
