#!/usr/bin/env bash
# usage: run_on_arm.sh PROGRAM ARGUMENT...
# Runs a program from `make arm` under qemu-user, as if on a Neoverse N1. Its times mean nothing.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)/build/arm-root

# qemu looks for each file under this root first. ONNX Runtime crashes if it finds the host's cpuinfo.
mkdir -p "$root/proc"
[ -e "$root/lib" ] || ln -sfn /usr/aarch64-linux-gnu/lib "$root/lib"
for ((cpu = 0; cpu < $(getconf _NPROCESSORS_CONF); cpu++)); do
    printf '%s\t: %s\n' processor $cpu Features 'fp asimd atomics fphp asimdhp cpuid asimdrdm asimddp' \
        'CPU implementer' 0x41 'CPU architecture' 8 'CPU variant' 0x4 'CPU part' 0xd0c 'CPU revision' 1
    echo
done >"$root/proc/cpuinfo.$$"
mv "$root/proc/cpuinfo.$$" "$root/proc/cpuinfo"

export QEMU_LD_PREFIX=$root QEMU_CPU=neoverse-n1
# The usual cache holds runtimes for this machine.
export ORTSCOPE_EMULATOR=qemu-aarch64 ORTSCOPE_CACHE=$root/cache
exec qemu-aarch64 "$@"
