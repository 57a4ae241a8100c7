"""corrupt.py PID OLD NEW: replaces OLD in every variant below PID. It runs in a guest."""

import sys

import proc

daemon, old, new = int(sys.argv[1]), sys.argv[2].encode(), sys.argv[3].encode()
changed = False
for variant in filter(proc.tracer, proc.descendants(daemon)):
    while address := proc.find(variant, old):
        proc.poke(variant, address, new)
        changed = True
sys.exit(0 if changed else "no variant holds that text")
