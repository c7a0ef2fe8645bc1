#!/bin/sh
# Makes FOLDER/tailrace_VERSION_ARCHITECTURE.deb, and prints its path.
# Usage: package.sh PROGRAM FOLDER
set -eu
umask 022
project=$(dirname "$0")/..
version=$("$1" --version | cut -d ' ' -f 2)
architecture=$(dpkg --print-architecture)
package=$2/tailrace_${version}_$architecture.deb

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/debian/tailrace

"$project/tools/install.sh" "$1" /usr "$root"
strip "$root/usr/bin/tailrace"
gzip -9 -n "$root/usr/share/man/man1/tailrace.1"
install -D -m 600 "$project/deploy/systemd/env" "$root/etc/tailrace/env"
install -D -m 755 -t "$root/DEBIAN" "$project"/deploy/debian/p*
echo /etc/tailrace/env >"$root/DEBIAN/conffiles"

# dpkg-shlibdeps wants to be in a source package.
touch "$work/debian/control"
libraries=$(cd "$work" && dpkg-shlibdeps -O debian/tailrace/usr/bin/tailrace)

cat >"$root/DEBIAN/control" <<END
Package: tailrace
Version: $version
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-Tailrace maintainers} <${DEBEMAIL:-root@localhost}>
Installed-Size: $(du -sk "$root" | cut -f 1)
Depends: ${libraries#shlibs:Depends=}, adduser, ca-certificates, tzdata
Section: database
Priority: optional
Description: change data capture and pipelines for PostgreSQL and MySQL
 Tailrace copies tables, follows their changes, and keeps ClickHouse, Iceberg,
 BigQuery, PostgreSQL, MySQL or SQLite current.
END
(cd "$root" && find usr -type f -exec md5sum {} + >DEBIAN/md5sums)
dpkg-deb --root-owner-group --build "$root" "$package" >/dev/null
echo "$package"
