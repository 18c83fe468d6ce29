#!/bin/sh
# wrap.sh QEMU SYSROOT BUILD WRAPPED
#
# Makes WRAPPED look like the build folder BUILD, but with a script in place of each program, which
# runs it under the emulator. So the tests need no change, and the kernel needs no binfmt entry.
set -eu
qemu=$(realpath "$1") sysroot=$(realpath "$2") build=$(realpath "$3") wrapped=$4
rm -rf "$wrapped"
(cd "$build" && find . -name obj -prune -o ! -type d -print) | while read -r file; do
    mkdir -p "$(dirname "$wrapped/$file")"
    if aarch64-linux-gnu-readelf -l "$build/$file" 2>/dev/null | grep -q -e INTERP -e 'type is EXEC'; then
        printf '#!/bin/sh\nexec "%s" -L "%s" "%s" "$@"\n' "$qemu" "$sysroot" "$build/$file" >"$wrapped/$file"
        chmod +x "$wrapped/$file"
    else
        ln -s "$build/$file" "$wrapped/$file"
    fi
done
