#!/bin/bash
# Bazel starts this at the top of its runfiles, where Python then finds the modules.
exec /usr/bin/python3 -B -m tests.compat.main "$@"
