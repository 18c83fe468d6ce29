#!/bin/sh
# Usage: make-roots.sh DIRECTORY
# Makes those of these systems that are not there yet. Each has Python and the user `user`.
#   debian     Debian 13, with nothing else but its essential packages
#   old-glibc  glibc 2.34 as Red Hat builds it, the oldest that the wheel claims, and not even a shell
set -eu
mkdir -p "$1"
cd "$1"

make_debian() {
    mmdebstrap --quiet --variant=essential --include=python3,python3-venv trixie "$1" </dev/null
}

make_old_glibc() {
    machine=$(uname -m)
    micromamba create --quiet --yes --prefix "$PWD/$1/opt/conda" --override-channels --channel conda-forge \
        python=3.10 pip "sysroot_linux-${machine#x86_}=2.34"
    sysroot=/opt/conda/$machine-conda-linux-gnu/sysroot
    mkdir -p "$1/etc" "$1/usr/bin" "$1/usr/share"
    mkdir -m 1777 "$1/tmp"
    for folder in lib lib64 usr/lib64; do
        ln -s "$sysroot/$folder" "$1/$folder"
    done
    ln -s /opt/conda/bin/python3 "$1/usr/bin/python3"
    # conda-forge's copy is not laid out as a Linux system's is.
    cp -R debian/usr/share/terminfo "$1/usr/share"
}

# A root gets its name last, so that one that was cut short is made again.
make_root() {
    [ ! -d "$1" ] || return 0
    echo "Making the root $PWD/$1"
    rm -rf "$1.partial"
    "$2" "$1.partial"
    echo 'user:x:1000:1000::/home/user:/bin/sh' >>"$1.partial/etc/passwd"
    echo 'user:x:1000:' >>"$1.partial/etc/group"
    mv "$1.partial" "$1"
}

umask 022
make_root debian make_debian
if command -v micromamba >/dev/null 2>&1; then
    make_root old-glibc make_old_glibc
else
    echo "micromamba is not installed, so the tests on an old glibc will be skipped."
fi
