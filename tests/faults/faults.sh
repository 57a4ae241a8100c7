#!/bin/bash
# The body of //tests/faults. In namespaces of its own it needs no root, reaches no real network
# and can leave no process behind. The shell there stays, to reap orphans.
PATH=$PATH:/usr/sbin:/sbin PYTHONDONTWRITEBYTECODE=1 exec \
  unshare --map-root-user --net --pid --kill-child --mount-proc \
  sh -c '/usr/bin/python3 -m tests.faults.main "$@"; exit' sh "$@"
