#!/bin/sh
# Installs what the tests need, and runs them all. Arguments go to the test runner, as in: scripts/test.sh telegram
set -eu
cd "$(dirname "$0")/.."
. scripts/tools.sh
. scripts/python-tools.sh
need_test_tools
need_chat_libraries

# The tests mostly wait for other processes, so more of them run at once than there are cores.
RUST_TEST_THREADS=${RUST_TEST_THREADS:-5} scripts/cargo.sh test --workspace --locked --no-fail-fast --features testing -- "$@"
