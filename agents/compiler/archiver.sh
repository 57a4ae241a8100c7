#!/bin/sh
# Installed as mvx-gcc-ar and mvx-gcc-ranlib. CMake takes the "mvx-" of mvx-cc for the prefix of a
# cross toolchain, and needs these two for a project that turns on link-time optimisation.
exec "gcc-${0##*-}" "$@"
