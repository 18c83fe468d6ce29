#!/bin/sh
# Usage: boot.sh SCRATCH SHIM
# Run as process 1 of new mount, pid, net, ipc, uts and cgroup namespaces. Boots systemd on a
# copy-on-write view of this machine's root, so that nothing it does outlives it.
set -eu
[ $$ = 1 ] || { echo "boot.sh must have namespaces of its own" >&2; exit 2; }
scratch=$1 shim=$2

mount -t tmpfs tmpfs "$scratch"
mkdir "$scratch/changes" "$scratch/work" "$scratch/root"
mount -t overlay -o "lowerdir=/,upperdir=$scratch/changes,workdir=$scratch/work" overlay "$scratch/root"
cd "$scratch/root"

mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
# The copy has none of this machine's devices, so it must not see a GPU's driver either.
[ ! -d proc/driver ] || mount -t tmpfs tmpfs proc/driver
mount -t sysfs -o ro sysfs sys
# Emptying the .wants directories keeps this machine's own services from starting.
for empty in dev run tmp sys/fs/cgroup etc/systemd/system lib/systemd/system-generators lib/systemd/system/*.wants; do
    [ ! -d "$empty" ] || mount -t tmpfs -o mode=755 tmpfs "$empty"
done
chmod 1777 tmp
touch sys/fs/cgroup/cgroup.controllers
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty dev/
# PrivateDevices fails without terminals.
mkdir dev/pts
mount -t devpts -o newinstance devpts dev/pts
ln -s pts/ptmx dev/ptmx
mkdir -m 1777 dev/shm
mount -t tmpfs tmpfs dev/shm

cp "$shim" run/cgroup_shim.so
(
    cd etc/systemd/system
    mkdir sysinit.target.wants systemd-journald.service.d
    ln -s /lib/systemd/system/systemd-journald.service sysinit.target.wants/
    printf '[Service]\nEnvironment=LD_PRELOAD=/run/cgroup_shim.so\n' >systemd-journald.service.d/shim.conf
    ln -s /dev/null systemd-journald-audit.socket # the kernel has one audit log for all namespaces
)

mkdir run/old-root
pivot_root . run/old-root
umount --lazy /run/old-root
mount --make-rshared / # as on a booted system; credentials rely on it
# Container images forbid packages to start services. This is the copy's file.
rm -f /usr/sbin/policy-rc.d
exec env -i container=test LD_PRELOAD=/run/cgroup_shim.so /lib/systemd/systemd --unit=multi-user.target
