#!/bin/sh
# Prints the path of a server that Debian does not package, downloading it on first use.
# Usage: fetch-server.sh clickhouse          prints the path of libchdb.so
#        fetch-server.sh postgres VERSION    prints the folder that holds initdb
#        fetch-server.sh mysql VERSION       prints the folder that holds mysqld
set -eu

chdb_version=3.4.0

# Root starts PostgreSQL as another user, who cannot read below root's home.
if [ "$(id -u)" -eq 0 ]; then
    cache=/var/cache/tailrace-servers
else
    cache=${XDG_CACHE_HOME:-$HOME/.cache}/tailrace-servers
fi
cache=${TAILRACE_SERVER_CACHE:-$cache}

need() {
    command -v "$1" >/dev/null && return
    echo "error: $1 is needed to download $2" >&2
    echo "hint: Install $1, put it on PATH and run this again." >&2
    exit 1
}

# The marker is written last, so an interrupted download is never taken for a whole one.
fetch_once() {
    [ -e "$target/.complete" ] && return
    umask 022
    mkdir -p "$cache"
    exec 9>"$cache/.lock"
    flock 9
    [ -e "$target/.complete" ] && return
    rm -rf "$target"
    "$@" >&2
    touch "$target/.complete"
}

download_clickhouse() {
    need npm ClickHouse
    echo "Downloading ClickHouse (550 MB) to $target"
    mkdir "$target"
    npm install --prefix "$target" --ignore-scripts --no-audit --no-fund --loglevel=error \
        "chdb@$chdb_version"
}

# The arguments are a name for people and a package with its version.
download_from_conda_forge() {
    need micromamba "$1 from conda-forge"
    echo "Downloading $1 to $target"
    micromamba create --quiet --yes --prefix "$target" --channel conda-forge "$2"
}

case ${1:-} in
clickhouse)
    target=$cache/chdb-$chdb_version
    fetch_once download_clickhouse
    ls "$target"/node_modules/@chdb/lib-linux-*-gnu/libchdb.so
    ;;
postgres)
    target=$cache/postgresql-$2
    fetch_once download_from_conda_forge "PostgreSQL $2" "postgresql=$2"
    echo "$target/bin"
    ;;
mysql)
    target=$cache/mysql-$2
    fetch_once download_from_conda_forge "MySQL $2" "mysql-server=$2"
    echo "$target/bin"
    ;;
*)
    echo "usage: $0 clickhouse | postgres VERSION | mysql VERSION" >&2
    exit 2
    ;;
esac
