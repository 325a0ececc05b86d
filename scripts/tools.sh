# shellcheck shell=sh
# Sourced by the other scripts, from the top of the checkout: installs what they need.

CLAUDE_CODE_VERSION=2.1.358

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

need_test_tools() {
  need tmux tmux
  need git git
  need jq jq
  need curl curl
  need espeak-ng espeak-ng
  need opusenc opus-tools
  need_speech_model whisper-tiny
  if [ "$(uname)" = Linux ]; then
    need bwrap bubblewrap
    need socat socat
  fi
  installed=target/tools/node_modules/@anthropic-ai/claude-code/package.json
  if ! grep -qs "\"version\": \"$CLAUDE_CODE_VERSION\"" "$installed"; then
    need npm npm
    mkdir -p target/tools
    npm install --prefix target/tools --no-audit --no-fund "@anthropic-ai/claude-code@$CLAUDE_CODE_VERSION"
  fi
}
