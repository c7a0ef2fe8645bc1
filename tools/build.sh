#!/bin/sh
# Configures one of the builds if that is still to do, and builds it or the given targets.
# Usage: build.sh optimised|asan|tsan|fuzz [TARGET...]
set -eu
cd "$(dirname "$0")/.."

case $1 in
optimised) folder=build sanitize="" ;;
asan) folder=build/asan sanitize=address ;;
tsan) folder=build/tsan sanitize=thread ;;
fuzz) folder=build/fuzz sanitize=fuzzer; export CC=clang ;;
lint) folder=build/lint sanitize="" ;; # only configured, for its list of commands
*) echo "error: unknown build \"$1\"" >&2; exit 2 ;;
esac
shift

if [ ! -e "$folder/build.ninja" ]; then
    if ! cmake -S . -B "$folder" -G Ninja --log-level=WARNING \
        ${sanitize:+"-DTAILRACE_SANITIZE=$sanitize"}; then
        echo "hint: tools/install-packages.sh build installs what the build needs." >&2
        exit 1
    fi
fi
ninja -C "$folder" "$@"
