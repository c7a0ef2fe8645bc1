#!/bin/sh
# Installs the program with its man page, completions, service files, manual and examples.
# Usage: install.sh PROGRAM PREFIX [DESTDIR]
set -eu
umask 022
project=$(dirname "$0")/..
program=$1
prefix=$(realpath --canonicalize-missing --no-symlinks "$2")
to=${3:-}$prefix

put() {
    mkdir -p "$(dirname "$to/$1")"
    cat >"$to/$1"
}

install -D -m 755 "$program" "$to/bin/tailrace"
"$program" manual man | put share/man/man1/tailrace.1
"$program" manual bash | put share/bash-completion/completions/tailrace
# Debian's zsh looks in one folder for its packages' functions, and in another for the rest.
[ "$prefix" = /usr ] && zsh=vendor-completions || zsh=site-functions
"$program" manual zsh | put "share/zsh/$zsh/_tailrace"

unit=$(cat "$project/deploy/systemd/tailrace.service")
printf '%s\n' "${unit%%/usr/bin/tailrace*}$prefix/bin/tailrace${unit#*/usr/bin/tailrace}" |
    put lib/systemd/system/tailrace.service
put lib/sysusers.d/tailrace.conf <"$project/deploy/systemd/sysusers.conf"

mkdir -p "$to/share/doc/tailrace"
cp -R --no-preserve=mode "$project/README.md" "$project/docs" "$project/examples" "$project/deploy" \
    "$to/share/doc/tailrace"
