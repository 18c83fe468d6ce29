#!/bin/sh
# Builds the Debian packages into DIRECTORY. debhelper wants debian/ at the top of a tree that it
# may write to, so it gets a copy of the sources.
set -eu
usage='Usage: build-deb.sh DIRECTORY VERSION DEB_VERSION BUILD_PACKAGE...'
if [ "${1:-}" = --help ]; then
    echo "$usage"
    exit
fi
if [ $# -lt 4 ]; then
    echo "$usage" >&2
    exit 2
fi
out=$1
version=$2
deb_version=$3
shift 3

maintainer=${DEB_MAINTAINER:-$(git log -1 --format='%an <%ae>' 2>/dev/null || echo "$(id -un) <$(id -un)@$(uname -n)>")}
date=$(date -uR -d "@${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}")
# Every Debian build may assume the compiler and the C library.
depends=$(printf '%s\n' "$@" | grep -vx -e gcc -e g++ -e libc6-dev | sort -u | paste -sd , | sed 's/,/, /g')

source=$out/source
rm -rf "$source" "$out"/infermeter*
mkdir -p "$source"
cp -R Makefile .ci client daemon docs shm_protocol systemd tests "$source"
cp -R systemd/debian "$source"
sed -i -e "s|@MAINTAINER@|$(printf %s "$maintainer" | sed 's/[&|\\]/\\&/g')|" -e "s|@BUILD_DEPENDS@|$depends|" \
    -e "s|@VERSION@|$version|" -e "s|@DEB_VERSION@|$deb_version|" -e "s|@DATE@|$date|" \
    "$source/debian/control" "$source/debian/changelog"

# The variables given to the make that called us, such as BUILD and PREFIX, are not meant for this build.
(cd "$source" && umask 022 && env -u MAKEFLAGS -u MAKELEVEL -u BUILD -u DESTDIR dpkg-buildpackage --build=binary --no-sign)
rm -rf "$source"
ls "$out"/*.deb
