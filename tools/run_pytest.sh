#!/bin/bash
# The body of every mvx_pytest target.
set -euo pipefail

# Debian's own interpreter, since another one on PATH would not see Debian's pytest.
python=/usr/bin/python3
if ! "$python" -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec("pytest"))'; then
  echo "pytest is missing. Run the tests with ./bazelw test, which installs what they need." >&2
  exit 1
fi

# Not TEST_TMPDIR, which is too long for the address of a Unix socket.
scratch=$(mktemp -d /tmp/mvx-test.XXXXXX)
trap 'rm -rf "$scratch"' EXIT

options=(-p no:cacheprovider --rootdir=. --tb=short -ra --durations=5 "--basetemp=$scratch/t")
options+=("--junitxml=${XML_OUTPUT_FILE:-$scratch/test.xml}")
if [[ -n ${TESTBRIDGE_TEST_ONLY:-} ]]; then options+=(-k "$TESTBRIDGE_TEST_ONLY"); fi

# Bazel starts tests with some signals ignored, which every program under test would inherit.
env --default-signal PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 \
  "$python" -m pytest "${options[@]}" "$@"
