#!/bin/bash
# usage: run_sanitized.sh TEST ARGUMENTS
# Runs a test, and fails it if a sanitizer reports an error in any process. The test itself may not
# notice: it may expect that process to fail, or never look at how it ended.
set -euo pipefail

reports=$(mktemp -d /tmp/mvx-sanitizer.XXXXXX)
trap 'rm -rf "$reports"' EXIT
# Some tests start monitors as another user.
chmod 1777 "$reports"

export ASAN_OPTIONS=handle_abort=1:${ASAN_OPTIONS:-}:log_path=$reports/report
export UBSAN_OPTIONS=print_stacktrace=1:${UBSAN_OPTIONS:-}:log_path=$reports/report
export TSAN_OPTIONS=${TSAN_OPTIONS:-}:log_path=$reports/report

status=0
"$@" || status=$?

if compgen -G "$reports/*" >/dev/null; then
  echo "A sanitizer has reported an error:"
  cat "$reports"/*
  exit 1
fi
exit "$status"
