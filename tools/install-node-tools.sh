#!/bin/sh
# Installs what package-lock.json lists, unless that has been done since it last changed.
set -eu
cd "$(dirname "$0")/.."

exec 9<package-lock.json
flock 9 # lint and the tests may start together
if ! cmp -s package-lock.json node_modules/installed; then
    npm ci --ignore-scripts --no-audit --no-fund --loglevel=error >&2
    cp package-lock.json node_modules/installed
fi
