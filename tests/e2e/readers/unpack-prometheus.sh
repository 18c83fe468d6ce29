#!/bin/sh
# unpack-prometheus.sh SUITE DIRECTORY
#
# Puts the prometheus of a Debian suite in DIRECTORY. apt runs on private lists with this machine's own
# settings and keys, so this needs no root and the machine gains no source. Where that fails, the reason is left
# in DIRECTORY/missing for the tests to skip with.
set -eu
suite=$1
rm -rf "$2"
mkdir -p "$2/apt/lists/partial" "$2/apt/nothing"
cd "$2"

give_up() {
    echo "no prometheus from $suite: $1" | tee missing >&2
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

echo "Unpacking prometheus from $suite into $PWD"
: >apt/status
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >apt/sources.list
private_apt update --error-on=any
private_apt download prometheus
dpkg-deb -x prometheus_*.deb apt/unpacked
rm prometheus_*.deb
apt/unpacked/usr/bin/prometheus --version >apt/errors 2>&1 || give_up "it does not run here: $(cat apt/errors)"
mv apt/unpacked/usr/bin/prometheus .
rm -rf apt
