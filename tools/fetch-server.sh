#!/bin/sh
# Prints the path of a server or client that Debian does not package, downloading it on first use.
# Usage: fetch-server.sh clickhouse          prints the path of libchdb.so
#        fetch-server.sh postgres VERSION    prints the folder that holds initdb
#        fetch-server.sh mysql VERSION       prints the folder that holds mysqld
#        fetch-server.sh seaweedfs           prints the path of weed
#        fetch-server.sh pyiceberg           prints the path of a Python that has it
#        fetch-server.sh bigquery-api        prints the path of Google's discovery document
#        fetch-server.sh bigquery-client     prints the folder of modules with Google's client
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

# The arguments of these two are a name for people, and packages with their versions.
download_from_npm() {
    need npm "$1"
    echo "Downloading $1 to $target"
    mkdir "$target"
    npm install --prefix "$target" --ignore-scripts --no-audit --no-fund --loglevel=error "$2"
}

download_from_conda_forge() {
    need micromamba "$1 from conda-forge"
    echo "Downloading $1 to $target"
    shift
    # With --quiet it would fail without a word.
    log=$cache/micromamba.log
    micromamba create --yes --prefix "$target" --channel conda-forge "$@" >"$log" 2>&1 && return
    cat "$log"
    echo "error: the download from conda-forge failed, for the reason above"
    exit 1
}

case ${1:-} in
clickhouse)
    target=$cache/chdb-$chdb_version
    fetch_once download_from_npm "ClickHouse (550 MB)" "chdb@$chdb_version"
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
seaweedfs)
    target=$cache/seaweedfs-4.18
    fetch_once download_from_conda_forge SeaweedFS seaweedfs=4.18
    echo "$target/bin/weed"
    ;;
pyiceberg)
    target=$cache/pyiceberg-0.11.1
    fetch_once download_from_conda_forge pyiceberg python=3.13 pyiceberg=0.11.1 pyarrow fastavro \
        sqlalchemy
    echo "$target/bin/python"
    ;;
bigquery-api)
    target=$cache/google-api-python-client
    fetch_once download_from_conda_forge "BigQuery's discovery document" --no-deps \
        google-api-python-client
    find "$target" -name bigquery.v2.json
    ;;
bigquery-client)
    target=$cache/bigquery-client-8
    fetch_once download_from_npm "Google's BigQuery client" @google-cloud/bigquery@8
    echo "$target/node_modules"
    ;;
*)
    echo "usage: $0 NAME [VERSION]; the names are listed at the top of that file" >&2
    exit 2
    ;;
esac
