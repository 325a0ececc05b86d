#!/bin/sh
# Builds target/package/tinyclaw-VERSION-MACHINE-SYSTEM.tar.gz and its checksum, and prints the first one's path.
# With an argument, it packs the programs of that folder instead of building them.
set -eu
built=${1:+$(cd "$1" && pwd)}
cd "$(dirname "$0")/.."
if [ -z "$built" ]; then
  scripts/cargo.sh build --profile dist --locked --target-dir target >&2
  built=$PWD/target/dist
fi

name=tinyclaw-$("$built/tinyclaw" --version | cut -d ' ' -f 2)-$(uname -m)-$(uname -s | tr '[:upper:]' '[:lower:]')
out=${TINYCLAW_PACKAGES:-$PWD/target/package}
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$out" "$stage/$name/bin"
for program in bins/*; do
  cp "$built/${program#bins/}" "$stage/$name/bin/"
done
cp -R README.md CHANGELOG.md LICENSE docs "$stage/$name/"

cd "$out"
COPYFILE_DISABLE=1 tar -czf "$name.tar.gz" -C "$stage" "$name"
if command -v sha256sum >/dev/null; then sha256sum "$name.tar.gz"; else shasum -a 256 "$name.tar.gz"; fi >"$name.tar.gz.sha256"
echo "$out/$name.tar.gz"
