#!/bin/sh
# Adds each finished tool call to logs/activity.log. Does nothing unless TinyClaw started the agent.
# Only the tool's name is logged, as its input may hold secrets.
[ -n "${TINYCLAW_LANE:-}" ] || exit 0

log="$TINYCLAW_HOME/logs/activity.log"
tool=$(grep -o '"tool_name":"[^"]*"' | head -n 1 | cut -d '"' -f 4)

umask 077
if [ -f "$log" ] && [ "$(wc -c <"$log")" -gt 2097152 ]; then
  mv "$log" "$log.1"
fi
printf '%s %s %s\n' "$(date -u '+%Y-%m-%dT%H:%M:%SZ')" "$TINYCLAW_LANE" "$tool" >>"$log"
