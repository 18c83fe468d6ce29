#!/bin/sh
# Puts nginx at FILE. Installing Debian's package would also start a service on port 80, so it is only unpacked.
set -eu

if command -v nginx >/dev/null 2>&1; then
    ln -sf "$(command -v nginx)" "$1"
    exit 0
fi
if ! command -v apt-get >/dev/null 2>&1; then
    echo "The benchmark of the proxy needs nginx on the PATH." >&2
    exit 1
fi

echo "Unpacking the package nginx-light for $1"
target=$(realpath -ms "$1")
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

# Where apt has no lists yet, a private set needs no root.
mkdir -p apt/partial
user="-o APT::Sandbox::User=$(id -un)"
lists="$user -o Dir::State::Lists=$PWD/apt -o Dir::Cache=$PWD/apt"
fetch() {
    # shellcheck disable=SC2086
    apt-get $user download -qq "$1" 2>/dev/null || { apt-get $lists update -qq && apt-get $lists download -qq "$1"; }
    dpkg-deb -x "$1"_*.deb unpacked
}
fetch nginx-light
# Since Debian 12, that only depends on the package that has the program.
[ -x unpacked/usr/sbin/nginx ] || fetch nginx
unpacked/usr/sbin/nginx -v
mv unpacked/usr/sbin/nginx "$target"
