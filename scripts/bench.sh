#!/bin/sh
# Measures release builds; docs/benchmarks.md has the results. Arguments pick measures, as in: scripts/bench.sh latency idle
set -eu
cd "$(dirname "$0")/.."
[ "${1:-}" != builds ] || exec scripts/bench-builds.sh
. scripts/tools.sh
need_test_tools
need_speech_model whisper-base

# Only a test build of the WhatsApp client can talk to the stand-in. It comes first, so that none stays in target/release.
mkdir -p target/bench
scripts/cargo.sh build --release --locked --features testing --bin whatsapp-client
cp target/release/whatsapp-client target/bench/
scripts/cargo.sh build --release --locked
for program in bins/*; do
  [ "$program" = bins/whatsapp-client ] || cp "target/release/${program#bins/}" target/bench/
done

TINYCLAW_BIN=$PWD/target/bench scripts/cargo.sh test --workspace --locked --features testing --test bench -- "$@"
