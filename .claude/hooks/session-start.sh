#!/bin/sh
# Tells the assistant where it is. Does nothing unless TinyClaw started the agent.
[ -n "${TINYCLAW_LANE:-}" ] || exit 0

printf 'TinyClaw started this session on %s, in the time zone %s.\n' "$(date '+%A %Y-%m-%d %H:%M')" "${TZ:-$(date +%Z)}"
printf 'Its lane is "%s", and the latest channel is %s.\n' "$TINYCLAW_LANE" "${TINYCLAW_CHANNEL:-unknown}"
