#!/bin/sh
# Times builds of the last commit from empty folders, against a build of ripgrep. `scripts/bench.sh builds` runs this.
set -eu
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap '"$scratch/clone/tinyclaw.sh" stop >/dev/null 2>&1; rm -rf "$scratch"' EXIT
git clone -q "$checkout" "$scratch/clone"
cd "$scratch/clone"
cargo fetch --locked --quiet
export TINYCLAW_HOME="$scratch/home" TINYCLAW_CONSOLE__PORT=0
export TINYCLAW_PROFILE=cat TINYCLAW_PROFILES__CAT__PROVIDER=command TINYCLAW_PROFILES__CAT__COMMAND=cat

# measure NAME COMMAND prints how long the command takes. The first one is the yardstick.
measure() {
  began=$(date +%s.%N)
  sh -c "$2" </dev/null >"$scratch/log" 2>&1 || { cat "$scratch/log" && exit 1; }
  took=$(echo "$began $(date +%s.%N)" | awk '{ print $2 - $1 }')
  : "${yardstick:=$took}"
  echo "$took $yardstick" | awk -v name="$1" '{ printf "%s: %.2f s, %.2f yardsticks.\n", name, $1, $1 / $2 }'
}

measure "ripgrep" "cargo install --locked ripgrep@14.1.1 --root ../ripgrep"
measure "The first start, to an answer" "./tinyclaw.sh start && ./tinyclaw.sh send hello"
measure "A command with nothing changed" "./tinyclaw.sh send hello"
sed -i.old 's/That message was empty/That message had nothing in it/' "$(grep -rl 'That message was empty' bins/queue-processor)"
measure "One changed line in the processor" "./tinyclaw.sh send hello"
measure "cargo install" "cargo install --locked --git 'file://$checkout' tinyclaw --root ../installed"
