#!/bin/sh
# Builds the programs that every installation needs into target/release, unless they are up to date.
# With the name of another program, it builds that one. TinyClaw does so when it first needs it.
set -eu
cd "$(dirname "$0")/.."
built=target/release

case ${1:-} in
"") programs="tinyclaw service-supervisor queue-processor telegram-client heartbeat admin-console webhook-receiver" features= ;;
whatsapp-client) programs=$1 features=whatsapp ;;
discord-client) programs=$1 features=discord ;;
slack-client) programs=$1 features=slack ;;
transcriber) programs=$1 features=local-speech ;;
*) echo "Usage: scripts/build.sh [whatsapp-client|discord-client|slack-client|transcriber]" >&2 && exit 2 ;;
esac

# Cargo is not asked, as it would wait for any other build that runs in this checkout.
is_stale() {
  [ ! -e "$1" ] || [ -n "$(find Cargo.toml Cargo.lock askama.toml build.rs .claude bins shared -newer "$1" | head -n 1)" ]
}

needed=
set --
for program in $programs; do
  if is_stale "$built/$program"; then needed=yes; fi
  set -- "$@" --bin "$program"
done
[ -n "$needed" ] || exit 0

mkdir -p target
began=$(mktemp target/began.XXXXXX)
trap 'rm -f "$began"' EXIT
scripts/cargo.sh build --release --locked --target-dir target --no-default-features --features "$features" "$@" </dev/null >&2

# Cargo leaves alone what an edit does not concern, so the programs are dated here. An edit made meanwhile still counts.
for program in $programs; do
  if is_stale "$began"; then touch -r "$began" "$built/$program"; else touch "$built/$program"; fi
done
# These are built again when they are next needed. One that runs goes on.
for program in whatsapp-client discord-client slack-client transcriber; do
  if [ -z "$features" ] && is_stale "$built/$program"; then rm -f "$built/$program"; fi
done
