#!/bin/bash
# `bazel run` starts this in the runfiles, where the harness looks for mvx.
exec /usr/bin/python3 -B -m tests.healing.soak "$@"
