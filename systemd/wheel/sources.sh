#!/bin/sh
# Usage: sources.sh SYSROOT LIST DIRECTORY
# Fetches the source packages in LIST, each NAME=VERSION, from where the sysroot came. apt runs on private
# lists, so this needs no root.
set -eu
packages=$(cat "$2")
state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
mkdir -p "$state/lists/partial" "$state/nothing"
find "$1/etc/apt" -name '*.list' -exec sed -n 's/^deb /deb-src /p' {} + >"$state/sources.list"

private_apt() {
    apt-get -qq -o "Dir::State::Lists=$state/lists" -o "Dir::Cache=$state" -o "APT::Sandbox::User=$(id -un)" \
        -o "Dir::Etc::SourceList=$state/sources.list" -o "Dir::Etc::SourceParts=$state/nothing" "$@"
}

rm -rf "$3"
mkdir -p "$3"
cd "$3"
private_apt update
# shellcheck disable=SC2086
private_apt source --download-only $packages >/dev/null
du -sh "$PWD"
