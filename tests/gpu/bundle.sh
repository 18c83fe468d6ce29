#!/bin/sh
# Usage: bundle.sh BUILD FOLDER FILE...
# Makes FOLDER, which holds the GPU check: its scripts, these files of BUILD, and the libraries that the programs in
# BUILD/bundled need, but for the C library.
set -eu
build=$1
folder=$2
shift 2
most_mib=60

rm -rf "$folder"
mkdir -p "$folder/build/lib"
for file in "$@"; do
    install -D "$file" "$folder/build/${file#"$build"/}"
done
for program in infermeterd infermeter; do
    install -s "$build/bundled/$program" "$folder/build"
    ldd "$build/bundled/$program" | awk '$3 ~ /^\// && $1 !~ /^lib(c|dl|m|pthread|resolv|rt)\.so/ { print $3 }' |
        xargs -I{} cp -L {} "$folder/build/lib"
done
cp --parents tests/gpu/*.py tests/harness/*.py tests/harness/doubles/python/torch/*.py "$folder"
install tests/gpu/run.sh "$folder/run"

mib=$(du -sm "$folder" | cut -f1)
glibc=$(find "$folder/build" -type f -exec objdump -p {} + 2>/dev/null | grep -o 'GLIBC_[0-9.]*' | sort -V | tail -1)
echo "$folder has $mib MiB, and needs glibc ${glibc#GLIBC_}. Copy it to the GPU's host, and start $folder/run."
[ "$mib" -lt $most_mib ] || { echo "That is over $most_mib MiB." >&2; exit 1; }
