# shellcheck shell=sh
# Sourced after tools.sh: installs Python packages of exact versions into one environment in target/tools.

PYTHON=target/tools/python/bin/python
LIBRARY_CHECKS=tests/stand-ins/libraries

# need_python_packages NAME LIST installs the packages unless the same list has been installed under that name.
need_python_packages() {
  "$PYTHON" -c '' 2>/dev/null && [ "$(cat "target/tools/python/$1" 2>/dev/null)" = "$2" ] && return
  need python3 python3
  python3 -c 'import ensurepip' 2>/dev/null || need python3-venv python3-venv
  "$PYTHON" -m pip --version >/dev/null 2>&1 || python3 -m venv --clear target/tools/python
  # shellcheck disable=SC2086 # one word for each package
  "$PYTHON" -m pip install --quiet --disable-pip-version-check $2 && echo "$2" >"target/tools/python/$1"
}

# The libraries, written by others, with which the stand-ins for Discord and Slack are checked.
need_chat_libraries() {
  need_python_packages libraries "$(grep -v '^#' "$LIBRARY_CHECKS/requirements.txt")"
}
