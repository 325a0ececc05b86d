# shellcheck shell=bash disable=SC2154
# Sourced by bash or zsh before each of the agent's commands, after a line that sets `tinyclaw_files`.

if [ -n "${SANDBOX_RUNTIME-}" ]; then
  export GIT_CONFIG_GLOBAL="$tinyclaw_files/gitconfig"

  # The user's own caches stay read-only or hidden, as what lies in them is later run outside the sandbox.
  export XDG_CACHE_HOME="${TMPDIR:-/tmp}/tinyclaw-cache"
  export npm_config_cache="$XDG_CACHE_HOME/npm" PIP_CACHE_DIR="$XDG_CACHE_HOME/pip" UV_CACHE_DIR="$XDG_CACHE_HOME/uv"
  export GOCACHE="$XDG_CACHE_HOME/go-build" GOMODCACHE="$XDG_CACHE_HOME/go-mod"
  tinyclaw_cargo=${CARGO_HOME:-$HOME/.cargo}
  export CARGO_HOME="$XDG_CACHE_HOME/cargo"

  # What the user has fetched already, perhaps with a login, need not be fetched again.
  function cargo {
    mkdir -p "$CARGO_HOME/registry" "$CARGO_HOME/git"
    {
      cp -Rn "$tinyclaw_cargo/registry/index" "$tinyclaw_cargo/registry/cache" "$CARGO_HOME/registry/" || :
      cp -Rn "$tinyclaw_cargo/git/db" "$CARGO_HOME/git/" || :
    } 2>/dev/null
    command cargo "$@"
  }

  # Each command has a network of its own. These ports lead out of it through the sandbox's proxy, which asks the user.
  if [ -s "$tinyclaw_files/ports" ]; then
    (
      proxy=${HTTP_PROXY#http://}
      options="proxyport=${proxy##*:},proxyauth=${proxy%@*}"
      while read -r port; do
        socat -t 60 "TCP4-LISTEN:$port,bind=127.0.0.1,fork,reuseaddr" "PROXY:127.0.0.1:127.0.0.1:$port,$options" </dev/null &
        while kill -0 $! && ! grep -q ":$(printf %04X "$port") 00000000:0000 0A" /proc/net/tcp; do sleep 0.01; done
      done <"$tinyclaw_files/ports"
    ) >/dev/null 2>&1
  fi
fi
