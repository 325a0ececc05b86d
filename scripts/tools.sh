# shellcheck shell=sh
# Sourced by the other scripts, from the top of the checkout: installs what they need.

AGENTS="@anthropic-ai/claude-code@2.1.358 opencode-ai@1.19.5 @agentclientprotocol/codex-acp@2.14.1 @openai/codex@0.177.4"

# need PROGRAM PACKAGE installs the package unless the program is there.
need() {
  command -v "$1" >/dev/null 2>&1 && return
  sudo=
  [ "$(id -u)" -eq 0 ] || sudo=sudo
  if command -v brew >/dev/null 2>&1; then
    brew install "$2"
  elif command -v apt-get >/dev/null 2>&1; then
    $sudo apt-get update -qq && $sudo apt-get install -y -qq "$2"
  elif command -v dnf >/dev/null 2>&1; then
    $sudo dnf install -y "$2"
  else
    echo "Install $2, and run this again." >&2
    return 1
  fi
}

# need_speech_model NAME fetches one of OpenAI's Whisper models.
need_speech_model() {
  mkdir -p "target/tools/$1"
  for file in config.json tokenizer.json model.safetensors; do
    kept=target/tools/$1/$file
    [ -s "$kept" ] && continue
    curl -fsSL --retry 3 -o "$kept.part" "https://huggingface.co/openai/$1/resolve/main/$file" || return
    mv "$kept.part" "$kept"
  done
}

# Codex needs it. The machine's own Node serves if it is new enough, and else conda-forge's.
need_node_22() {
  [ -x target/tools/node22/bin/node ] && return
  if node -e 'process.exit(parseInt(process.versions.node) < 22 ? 1 : 0)' 2>/dev/null; then
    mkdir -p target/tools/node22/bin
    ln -sf "$(command -v node)" target/tools/node22/bin/node
  elif command -v micromamba >/dev/null 2>&1; then
    micromamba create -y -q -p "$PWD/target/tools/node22" -c conda-forge nodejs=22
  else
    echo "Install Node 22 or newer, or micromamba, and run this again." >&2
    return 1
  fi
}

# need_packages NAME LIST installs npm packages of exact versions into target/tools.
need_packages() {
  need_node_22
  [ "$(cat "target/tools/$1" 2>/dev/null)" = "$2" ] && return
  # shellcheck disable=SC2086 # one word for each package
  PATH=$PWD/target/tools/node22/bin:$PATH npm install --prefix target/tools --save-exact --no-audit --no-fund $2 &&
    echo "$2" >"target/tools/$1"
}

# Debian has no geckodriver, so it comes from conda-forge unless the machine has its own.
need_firefox() {
  command -v firefox >/dev/null 2>&1 || need firefox-esr firefox-esr
  if command -v geckodriver >/dev/null 2>&1 || [ -x target/tools/geckodriver/bin/geckodriver ]; then
    return
  elif command -v micromamba >/dev/null 2>&1; then
    micromamba create -y -q -p "$PWD/target/tools/geckodriver" -c conda-forge geckodriver
  else
    echo "Install geckodriver or micromamba, and run this again." >&2
    return 1
  fi
}

need_test_tools() {
  need tmux tmux
  need git git
  need jq jq
  need curl curl
  need openssl openssl
  need python3 python3
  python3 -c 'import ensurepip' 2>/dev/null || need python3-venv python3-venv
  need espeak-ng espeak-ng
  need opusenc opus-tools
  case ${TEST_BROWSER:-} in
  *firefox*) need_firefox ;;
  *) need chromedriver chromium-driver ;;
  esac
  need_speech_model whisper-tiny
  if [ "$(uname)" = Linux ]; then
    need bwrap bubblewrap
    need socat socat
    need faketime faketime
    need strace strace
    need supervisord supervisor
    need systemd-analyze systemd
  fi
  need_packages agents "$AGENTS"
}
