#!/usr/bin/env bash
# Runs the kernels' tests on emulated 64-bit Arm processors. Arguments go to pytest, in place of those tests.
# It needs Debian and its package qemu-user, but not root: Arm's Python and wheels are unpacked into .arm/.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD/.arm

# The Raspberry Pi 5's, which has the dot product as Jetson Orin does, and the Pi 4's, which has not.
processors=${PROCESSORS:-cortex-a76 cortex-a72}
declare -A parts=([cortex-a76]=0xd0b [cortex-a72]=0xd08)

if ! command -v qemu-aarch64 >/dev/null; then
    echo "qemu-aarch64 is missing: apt-get install qemu-user" >&2
    exit 1
fi

if [[ ! $root/installed -nt pyproject.toml ]]; then
    rm -rf "$root"
    mkdir -p "$root"/{apt/lists/partial,apt/archives/partial,proc}
    apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=true
        -o Dir::State="$root/apt" -o Dir::State::status=/dev/null -o Dir::Cache="$root/apt")
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends python3 libstdc++6
    for package in "$root"/apt/archives/*.deb; do
        dpkg --extract "$package" "$root"
    done
    rm -r "$root/apt"
    # From Debian 13 the loader lies in /usr/lib alone.
    [[ -e $root/lib ]] || ln -s usr/lib "$root/lib"

    version=$(readlink "$root/usr/bin/python3")
    "${PYTHON:-python3}" -m pip install --quiet --no-compile --target "$root/wheels" --only-binary :all: \
        --python-version "${version#python}" --platform=manylinux{2014,_2_{24..36}}_aarch64 \
        . pytest pytest-timeout
    touch "$root/installed"
fi

if (($# == 0)); then
    set -- tests/sr/test_vectors.py::test_work_on_bytes tests/sr/neural/test_{convolution,kernels}.py
fi
for processor in $processors; do
    echo "On $processor"
    # LLVM recognises the processor by this file, and QEMU before 8.1 would show it the host's.
    printf '%s\t: %s\n' processor 0 Features "fp asimd crc32" "CPU implementer" 0x41 \
        "CPU part" "${parts[$processor]}" >"$root/proc/cpuinfo"
    # The ordinary suite checks the bounds. Without the checks, this is the code that users run.
    NUMBA_BOUNDSCHECK=0 NUMBA_CACHE_DIR=$root/kernels PYTHONPATH=common:node:sink:$root/wheels \
        qemu-aarch64 -L "$root" -cpu "$processor" "$root/usr/bin/python3" -m pytest --timeout 0 "$@"
done
