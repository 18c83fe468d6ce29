#!/bin/sh
# unpack-program.sh NAME SUITE DIRECTORY
#
# Puts the program of a Debian package of that name in DIRECTORY. apt runs on private lists with this machine's own
# settings and keys, so this needs no root and the machine gains no source. Where that fails, the reason is left
# in DIRECTORY/missing for the tests to skip with.
set -eu
name=$1 suite=$2 directory=$3
rm -rf "$directory"
mkdir -p "$directory/apt/lists/partial" "$directory/apt/nothing"
cd "$directory"

give_up() {
    echo "no $name from $suite: $1" | tee missing >&2
    rm -rf apt
    exit 0
}

private_apt() {
    apt-get -qq -o "Dir::State::Lists=$PWD/apt/lists" -o "Dir::State::Status=$PWD/apt/status" -o "Dir::Cache=$PWD/apt" \
        -o "Dir::Etc::SourceList=$PWD/apt/sources.list" -o "Dir::Etc::SourceParts=$PWD/apt/nothing" \
        -o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=true -o Acquire::Languages=none "$@" 2>apt/errors ||
        give_up "$(cat apt/errors)"
}

command -v apt-get >/dev/null || give_up "this machine has no apt"
mirror=${DEBIAN_MIRROR:-$(sed -n 's/^\(URIs:\|deb\) *\([^ ]*\/debian\)\/\{0,1\}\( .*\)\{0,1\}$/\2/p' \
    /etc/apt/sources.list /etc/apt/sources.list.d/debian.sources 2>/dev/null | head -n 1)}
[ -n "$mirror" ] || give_up "apt's sources name no Debian mirror: set DEBIAN_MIRROR"

echo "Unpacking $name from $suite into $PWD"
: >apt/status
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >apt/sources.list
private_apt update --error-on=any
private_apt download "$name"
dpkg-deb -x "$name"_*.deb apt/unpacked
rm "$name"_*.deb
"apt/unpacked/usr/bin/$name" --version >apt/errors 2>&1 || give_up "it does not run here: $(cat apt/errors)"
mv "apt/unpacked/usr/bin/$name" .
rm -rf apt
