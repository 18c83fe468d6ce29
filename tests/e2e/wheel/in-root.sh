#!/bin/sh
# Runs a command as an ordinary user, in a root that `make wheel-roots` made. It needs root.
set -eu
usage='Usage: in-root.sh [--bind PATH:PATH_INSIDE]... ROOT HOME COMMAND...

The folder HOME is given to the user, and is /home/user inside. Each --bind is read-only.
The network, /dev/shm and processes are shared with this machine, and the command keeps this pid.
Of the environment, only TERM and INFERMETER_* go in. ~/venv/bin and ~/.local/bin are on PATH.'
if [ "${1:-}" = --help ]; then
    echo "$usage"
    exit
fi
if [ $# -lt 3 ]; then
    echo "$usage" >&2
    exit 2
fi

# In a namespace of their own, the mounts end with the command.
if [ "${IN_ROOT_UNSHARED:-}" != $$ ]; then
    IN_ROOT_UNSHARED=$$ exec unshare --mount "$0" "$@"
fi

binds='/etc/hosts:/etc/hosts
/etc/resolv.conf:/etc/resolv.conf'
while [ "$1" = --bind ]; do
    binds=$(printf '%s\n%s' "$binds" "$2")
    shift 2
done
root=$(realpath -e "$1")
home=$2
shift 2

mkdir -p "$home" "$root/home/user"
chown 1000:1000 "$home"
mount --bind "$home" "$root/home/user"
for folder in /dev /proc /sys; do
    mkdir -p "$root$folder"
    mount --rbind "$folder" "$root$folder"
done
printf '%s\n' "$binds" | while IFS=: read -r outside inside; do
    if [ -d "$outside" ]; then
        mkdir -p "$root$inside"
    elif [ ! -e "$root$inside" ]; then
        install -D /dev/null "$root$inside"
    fi
    mount --bind -o ro "$outside" "$root$inside"
done

set -- "$(command -v unshare)" --root="$root" --wd=/home/user --setgid=1000 --setuid=1000 -- "$@"
kept=$(awk 'BEGIN { for (name in ENVIRON) if (name ~ /^(TERM|INFERMETER_[A-Z0-9_]*)$/) print name }')
for name in $kept; do
    set -- "$name=$(printenv "$name")" "$@"
done
exec env -i HOME=/home/user USER=user PATH=/home/user/venv/bin:/home/user/.local/bin:/usr/bin "$@"
