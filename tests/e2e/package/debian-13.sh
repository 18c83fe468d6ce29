#!/bin/sh
# Runs a command as root on Debian 13, in a clone of this repository's HEAD. It needs root.
set -eu
usage='Usage: debian-13.sh ROOT COMMAND...

If the folder ROOT is not there, it is made with nothing but apt and make. What the command installs
and builds stays in it. Only the network is shared with this machine, with its settings for pip.'
if [ "${1:-}" = --help ]; then
    echo "$usage"
    exit
fi
if [ $# -lt 2 ]; then
    echo "$usage" >&2
    exit 2
fi
root=$(realpath -m "$1")
shift

# A root gets its name last, so that one that was cut short is made again.
make_root() {
    echo "Making the root $root"
    rm -rf "$root.partial"
    mmdebstrap --quiet --variant=minbase --include=make trixie "$root.partial" </dev/null
    # No package may start a service on this machine's network.
    printf '#!/bin/sh\nexit 101\n' >"$root.partial/usr/sbin/policy-rc.d"
    chmod +x "$root.partial/usr/sbin/policy-rc.d"
    mv "$root.partial" "$root"
}

update_clone() {
    git init --quiet "$root/src"
    git -C "$root/src" fetch --quiet --tags "$PWD" HEAD
    git -C "$root/src" checkout --quiet --force --detach FETCH_HEAD
}

lend() {
    [ -f "$1" ] || return 0
    [ -e "$root$2" ] || install -D /dev/null "$root$2"
    mount --bind -o ro "$1" "$root$2"
}

# In namespaces of their own, the mounts and the processes end with the command.
if [ $$ != 1 ]; then
    umask 022
    [ -d "$root" ] || make_root
    update_clone
    exec unshare --mount --pid --fork --kill-child "$0" "$root" "$@"
fi

mount --bind "$root" "$root"
mount -t proc proc "$root/proc"
mount --rbind /sys "$root/sys"
mount --rbind /dev "$root/dev"
for empty in dev/shm tmp; do
    mount -t tmpfs tmpfs "$root/$empty"
done
# Copied, since the tests' overlays of this root would not see a mount.
cp /etc/hosts /etc/resolv.conf "$root/etc"
lend /etc/pip.conf /etc/pip.conf
lend "${PIP_CERT:-}" /etc/pip.crt

# Not chroot, under which the tests could not make user namespaces.
cd "$root"
pivot_root . mnt
umount --lazy /mnt
cd /src
# The shell stays as process 1, to reap orphans.
env -i HOME=/root LANG=C.UTF-8 PATH=/usr/sbin:/usr/bin ${PIP_CERT:+PIP_CERT=/etc/pip.crt} "$@"
