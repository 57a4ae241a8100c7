"""stress-ng's stressors, each with one worker and a few operations. A case is one stressor."""

import re
from functools import partial

from tests.compat.runner import PASSED, WHOLE, Program, Runner, Verdicts

# Only those that stay within their folder and loopback, and take little memory or disk. After the
# name come the number of operations and, separated by commas, options that keep it small.
STRESSORS = """
access:20 chdir:2,chdir-dirs=64 chmod:5 chown:20 copy-file:5,copy-file-bytes=128M
dentry:100,dentries=64 dir:100,dir-dirs=64 dirdeep:20 dnotify:2 dup:20
fallocate:2,fallocate-bytes=1M fcntl:20 file-ioctl:20 filename:50 flock:50 fsize:2 getdent:20
hdd:20,hdd-bytes=1M inotify:1 lease:20 link:1 locka:50 lockf:50 lockofd:50
open:50,open-max=64 readahead:20,readahead-bytes=1M rename:50 seek:50,seek-size=1M
sendfile:20,sendfile-size=64K splice:20 symlink:1 touch:50 utime:20 xattr:1

null:50 zero:50 full:50 urandom:50 getrandom:50

epoll:20 eventfd:50 fifo:50 mq:50 msg:50 pipe:50 poll:5 sem:50,timeout=2 sem-sysv:50 tee:20 sock:2
sockfd:20 sockpair:20 udp:50 netdev:5 pty:2,pty-max=8

alarm:5 itimer:20 kill:20 sigabrt:5 sigchld:10 sigfd:50 sigfpe:50 sigio:20 signal:50 signest:50
sigpending:50 sigpipe:20 sigq:50 sigrt:20 sigsegv:50 sigsuspend:20 sigtrap:50
timer:50,timer-freq=1000 timerfd:50,timerfd-freq=1000 clock:5 nanosleep:20 sleep:20,sleep-max=4

clone:10,clone-max=4 daemon:5 exit-group:5 fork:10 vfork:10 wait:20 zombie:10,zombie-max=4 session:5
pidfd:5 pthread:10,pthread-max=4 futex:20 mutex:20 switch:50 yield:50,timeout=2 nice:2 affinity:20
get:5 prctl:2 personality:5 kcmp:20 cap:5 membarrier:20

brk:50 malloc:100,malloc-bytes=64K mincore:20 mmap:2,mmap-bytes=256K mprotect:50
mremap:2,mremap-bytes=256K madvise:1 msync:5,msync-bytes=1M shm-sysv:2,shm-sysv-bytes=1M
vm:50,vm-bytes=1M vm-rw:2,vm-rw-bytes=1M vm-splice:20

atomic:20 context:20 cpu:20 dynlib:2 longjmp:20 qsort:2,qsort-size=1024 str:50 vecmath:5
""".split()
QUICK = {"dup", "eventfd", "fcntl", "fork", "mq", "pipe", "sigq", "sigsegv", "timerfd", "udp"}


def _run(name: str, operations: str, options: list[str], runner: Runner) -> Verdicts:
    command = ["stress-ng", f"--{name}=1", f"--{name}-ops={operations}", "--timeout=20"]
    command += ["--verify", "--metrics-brief", *(f"--{option}" for option in options)]
    output, verdict = runner.run([*runner.prefix, *command])
    # stress-ng also reports success for a stressor that found it could do nothing.
    if verdict == PASSED and not re.search(rf"\] {name} +[1-9]\d* ", output):
        verdict = "no operation completed"
    return {WHOLE: verdict}


def _program(entry: str) -> Program:
    name, _, rest = entry.partition(":")
    operations, *options = rest.split(",")
    return Program(f"stress-ng/{name}", partial(_run, name, operations, options), name in QUICK)


PROGRAMS = [_program(entry) for entry in STRESSORS]
