#!/bin/sh
# The long form of the fault tests and the fuzzing, as in: scripts/faults.sh [SEED [KILLS]]. docs/reliability.md explains.
set -eu
cd "$(dirname "$0")/.."
FAULT_SEED=${1:-1} FAULT_KILLS=${2:-1000} PROPTEST_CASES=50000 exec scripts/test.sh --nocapture faults:: fuzz::
