#!/bin/sh
# Usage: sysroot.sh DIRECTORY SUITE PACKAGE...
# Unpacks Debian's packages, and what they depend on, to compile against. apt checks their signatures.
# None of their scripts runs, so this needs no root. WHEEL_APT_SOURCES may name a sources.list to use.
set -eu
sysroot=$1
suite=$2
shift 2

echo "Unpacking Debian $suite into $sysroot: $*"
mkdir -p "$sysroot"
# The .deb files stay, since they say which package each library came from.
mmdebstrap --quiet --mode=chrootless --variant=extract --skip=check/chrootless,essential/unlink,cleanup \
    --include="$*" "$suite" "$sysroot" ${WHEEL_APT_SOURCES:+"$WHEEL_APT_SOURCES"} </dev/null

# An absolute link would lead to this machine's library or loader.
find "$sysroot"/lib* "$sysroot"/usr/lib* -type l -lname '/*' | while read -r link; do
    ln -sfnr "$sysroot$(readlink "$link")" "$link"
done
