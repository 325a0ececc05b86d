#!/bin/sh
# Runs Cargo, from the top of the checkout, so that what it has built stays built.
#
# waproto's build script watches a file that it writes itself. Cargo takes that for an edit, and would build WhatsApp a
# second time after every clean build. Dating the file back prevents that.
settle() {
  for file in target/*/build/waproto-*/out/whatsapp.local.desc; do
    [ ! -e "$file" ] || touch -t 200001010000 "$file"
  done
}

settle
PATH=$PATH:$HOME/.cargo/bin cargo "$@"
outcome=$?
settle
exit $outcome
