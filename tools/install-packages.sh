#!/bin/sh
# Installs the Debian packages that are missing from the named groups; silent when none is.
# Usage: install-packages.sh build|demo|test|lint|format|bench|fuzz ...
set -eu

build="build-essential cmake ninja-build pkg-config libpq-dev libsqlite3-dev
    libcurl4-openssl-dev libjansson-dev libyaml-dev libsodium-dev libzstd-dev libxxhash-dev libcmocka-dev
    libpcre2-dev libmicrohttpd-dev liblua5.4-dev libseccomp-dev zlib1g-dev libmariadb-dev
    libssl-dev liblz4-dev libsnappy-dev libqrencode-dev tzdata"
postgres="postgresql python3 python3-psycopg2 python3-pymysql python3-yaml"
pytest="python3-pytest python3-pytest-xdist python3-pytest-timeout openssl time pgbouncer sqlite3
    python3-jsonschema"
# The core package has the server without a service. PyMySQL logs in to MySQL with cryptography.
mariadb="mariadb-server-core mariadb-client python3-cryptography"
# The console's tests drive a browser, read its QR code, and have promtool judge the metrics.
console="chromium fonts-inter zbar-tools prometheus"
# The package's tests read its man page, press Tab in zsh, and have systemd judge the unit.
shipping="groff-base systemd zsh curl xz-utils"
format="clang-format black"
# The fuzzers include a header of the sanitizers, which clang-tidy finds in clang's runtime.
lint="clang-tidy libclang-rt-dev flake8 mypy python3-typeshed shellcheck"

# Debian's npm conflicts with other builds of Node.js, so any npm on PATH will do.
npm="npm ca-certificates"
if command -v npm >/dev/null; then npm=""; fi

wanted=""
for group in "$@"; do
    case $group in
    build) wanted="$wanted $build" ;;
    demo) wanted="$wanted $build $postgres" ;;
    test) wanted="$wanted $build $postgres $mariadb $npm $pytest $console $shipping pgloader pgcopydb" ;;
    bench) wanted="$wanted $build $postgres $mariadb $npm time pgloader pgcopydb python3-jsonschema" ;;
    fuzz) wanted="$wanted clang libclang-rt-dev" ;;
    format) wanted="$wanted $format $npm" ;;
    lint) wanted="$wanted $build $format $lint $npm" ;;
    *) echo "error: unknown package group \"$group\"" >&2; exit 2 ;;
    esac
done

if ! command -v dpkg-query >/dev/null; then
    # shellcheck disable=SC2086 # splitting puts the list on one line
    echo "warning: this is not Debian; assuming that you have the equivalents of:" $wanted >&2
    exit 0
fi

missing=""
for package in $wanted; do
    case $(dpkg-query --show --showformat='${db:Status-Status} ' "$package" 2>/dev/null) in
    installed*) ;;
    *) missing="$missing $package" ;;
    esac
done
[ -n "$missing" ] || exit 0

sudo=""
if [ "$(id -u)" -ne 0 ]; then
    if ! command -v sudo >/dev/null; then
        echo "error: packages are missing, and there is no sudo to install them with" >&2
        echo "hint: As root, run: apt-get install$missing" >&2
        exit 1
    fi
    sudo=sudo
fi

echo "Installing$missing"
$sudo apt-get update -qq || echo "warning: apt-get update failed; using the lists at hand" >&2
# shellcheck disable=SC2086 # one argument per package
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends \
    -o DPkg::Lock::Timeout=300 $missing >/dev/null
