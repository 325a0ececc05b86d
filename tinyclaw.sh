#!/bin/sh
# Builds what is stale, then runs tinyclaw.
set -eu
checkout=$(cd "$(dirname "$0")" && pwd)
built="$checkout/target/release/tinyclaw"

# Cargo shows its progress on the first build, which takes minutes, and is quiet after that.
quiet=--quiet
[ -x "$built" ] || quiet=
cargo build --release --locked $quiet --manifest-path "$checkout/Cargo.toml" --target-dir "$checkout/target" </dev/null >&2 ||
  { [ -x "$built" ] && echo "The build failed, so the last one runs." >&2; }

TINYCLAW_INVOKED_AS=$0 exec "$built" "$@"
