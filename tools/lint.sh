#!/bin/sh
# Runs every static check, carrying on after a failure so that one run shows all of them.
set -u
cd "$(dirname "$0")/.." || exit 1

python=/usr/bin/python3
status=0

check() {
    echo "lint: $1"
    shift
    "$@" || status=1
}

# shellcheck disable=SC2317 # called through check
tidy() {
    # Asking for build.ninja refreshes compile_commands.json without compiling anything.
    tools/build.sh lint build.ninja >/dev/null || return
    # One file a run: with more, the analyser takes every va_list for uninitialised.
    find src tests -name '*.c' -print0 |
        xargs -0 -n 1 -P "$(nproc)" clang-tidy -p build/lint --quiet --warnings-as-errors='*' \
            --extra-arg=-fno-caret-diagnostics --extra-arg=-Wno-ignored-optimization-argument
}

check clang-format find src tests -name '*.[ch]' -exec clang-format --dry-run --Werror {} +
check layers $python tools/check_layers.py
check clang-tidy tidy
check black $python -m black --quiet --check --diff bench tests tools
check flake8 $python -m flake8
check mypy $python -m mypy --no-error-summary
check node-tools tools/install-node-tools.sh
check prettier node_modules/.bin/prettier --log-level=warn --check web 'tests/**/*.*js'
check eslint node_modules/.bin/eslint --max-warnings=0
check tsc node_modules/.bin/tsc
check shellcheck shellcheck .ci/run tools/*.sh deploy/debian/p*
exit $status
