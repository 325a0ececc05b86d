#!/bin/sh
# Builds what is out of date, then runs tinyclaw.
set -eu
checkout=$(cd "$(dirname "$0")" && pwd)
built="$checkout/target/release/tinyclaw"

case ${1:-} in
stop | status | logs | attach)
  # These are about what runs already, and never wait for a build.
  if [ ! -x "$built" ]; then
    echo "TinyClaw has not been built yet. \`$0 start\` builds and starts it." >&2
    [ "$1" = stop ] && exit 0
    exit 3
  fi
  ;;
*)
  [ -x "$built" ] || echo "Building TinyClaw, which takes a few minutes the first time." >&2
  "$checkout/scripts/build.sh" || { [ -x "$built" ] && echo "The build failed, so the last one runs." >&2; }
  ;;
esac

TINYCLAW_INVOKED_AS=$0 exec "$built" "$@"
