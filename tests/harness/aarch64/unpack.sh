#!/bin/sh
# unpack.sh DIRECTORY PACKAGE...
#
# Puts Debian's arm64 build of the packages, with what they depend on, in DIRECTORY/sysroot, and an
# emulator at DIRECTORY/qemu. apt runs on private lists, so this needs no root and the machine gains
# no architecture and no source.
set -eu
rm -rf "$1/sysroot" "$1/apt" "$1/qemu"
mkdir -p "$1/sysroot" "$1/apt/lists/partial" "$1/apt/archives/partial" "$1/apt/nothing"
cd "$1"
shift
: >apt/status
# shellcheck disable=SC1091
release=$(. /etc/os-release && echo "$VERSION_CODENAME")
mirror=${DEBIAN_MIRROR:-$(sed -n 's/^\(URIs:\|deb\) *\([^ ]*\/debian\)\/\{0,1\}\( .*\)\{0,1\}$/\2/p' \
    /etc/apt/sources.list /etc/apt/sources.list.d/debian.sources 2>/dev/null | head -n 1)}
[ -n "$mirror" ] || { echo "apt's sources name no Debian mirror: set DEBIAN_MIRROR" >&2; exit 1; }

private_apt() {
    apt-get -qq -o "Dir::State::Lists=$PWD/apt/lists" -o "Dir::State::Status=$PWD/apt/status" -o "Dir::Cache=$PWD/apt" \
        -o "Dir::Etc::SourceList=$PWD/apt/sources.list" -o "Dir::Etc::SourceParts=$PWD/apt/nothing" \
        -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture" \
        -o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=true "$@"
}

use_suite() {
    architecture=$2
    echo "deb [arch=$2 signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $1 main" >apt/sources.list
    private_apt update
}

echo "Unpacking for arm64 into $PWD/sysroot: $*"
use_suite "$release" arm64
private_apt install --download-only --no-install-recommends "$@"
# Linker scripts and the loader name /lib, whichever of the two a release's packages use.
mkdir -p sysroot/usr/lib
ln -s usr/lib sysroot/lib
for package in apt/archives/*.deb; do
    dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink --no-same-owner -C sysroot
done
find sysroot/usr/lib -type l -lname '/*' | while read -r link; do ln -sfnr "sysroot$(readlink "$link")" "$link"; done

# Debian 12's own qemu, 7.2, reports success for MADV_WIPEONFORK and ignores it. Later builds are static.
[ "$release" = bookworm ] && release=bookworm-backports
echo "Unpacking qemu-user from $release"
use_suite "$release" "$(dpkg --print-architecture)"
private_apt download qemu-user
dpkg-deb --fsys-tarfile qemu-user_*.deb | tar -xO ./usr/bin/qemu-aarch64 >qemu
chmod +x qemu
rm -rf apt qemu-user_*.deb
