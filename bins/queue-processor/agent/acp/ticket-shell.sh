#!/bin/sh
# OpenCode's shell. OpenCode does not ask about a command in which it finds no program, such as `>~/.profile`, so this
# runs only what has a ticket beside it. Each approval leaves one.
for ticket in "${0%/*}"/ticket-*; do
  if [ -f "$ticket" ] && [ "$(cat "$ticket"; echo .)" = "$2." ] && rm "$ticket"; then
    exec bash "$@"
  fi
done
echo "This command was rejected, as nobody was asked about it. Begin it with a program's name." >&2
exit 126
