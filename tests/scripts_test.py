"""Everyday tools print under mvx what they print natively."""

import pytest

from tests.harness import Bench

SCRIPTS = {
    "text": r"""
        seq 20000 | awk '{ print $1 % 97, $1 }' | sort -k1,1n -k2,2nr | sed -n '1p;$p' | tr ' ' :
    """,
    "shell": r"""
        trap 'echo trapped' USR2
        kill -USR2 $$
        diff <(seq 3) <(seq 4)
        cat <<< "$(echo nested $(echo twice))"
        seq 1000000 | head -n 1; echo "${PIPESTATUS[*]}"
        timeout 0.05 sleep 1000; echo $?
    """,
    "busy-shell": r"""
        dash -c 'trap "echo trapped; exit" USR1; (sleep 0.1; kill -USR1 $$) & while :; do :; done'
    """,
    "archives": r"""
        mkdir -p tree/deep && seq 50000 > tree/deep/numbers && ln -s deep/numbers tree/link
        tar -c tree | zstd -T2 | zstd -d | xz -T2 -0 > tree.txz
        mv tree original && tar -xf tree.txz && diff -r tree original && sha256sum tree/link
    """,
    "git": r"""
        export GIT_{AUTHOR,COMMITTER}_{NAME=tester,EMAIL=t@example.org,DATE='1000000000 +0000'}
        git init -q -b main . && seq 500 > list && git add list && git commit -qm first
        sed -i 250d list && git commit -qam second && git repack -qad && git log --oneline --stat
    """,
    "compiler": r"""
        printf '#include <stdio.h>\nint main(void) { printf("%%d\\n", 6 * 7); }\n' > answer.c
        make -s answer && ./answer
    """,
    "sqlite": r"""
        sqlite3 store 'create table t(n); insert into t select value from generate_series(1, 5000)'
        sqlite3 store 'delete from t where n % 3; vacuum; select count(*), max(n) from t'
    """,
    "busybox": r"""
        busybox sh -c 'echo static | busybox rev; busybox expr 6 "*" 7'
    """,
    "perl": r"""
        perl -e 'my %seen; $seen{$_ % 100}++ for 1..5000; print `echo forked`, scalar(%seen), "\n"'
    """,
    "lua": r"""
        lua5.4 -e 'print(coroutine.wrap(function() return io.popen("echo piped"):read() end)())'
    """,
    "python": r"""
        /usr/bin/python3 - <<'END'
import queue, subprocess, threading
results = queue.Queue()
def square(n): results.put(int(subprocess.check_output(["expr", str(n), "*", str(n)])))
for n in range(1, 5): threading.Thread(target=square, args=[n]).start()
print(sorted(results.get() for _ in range(4)))
END
    """,
    "openssl": r"""
        openssl genpkey -algorithm ed25519 -out key && echo message > text
        openssl pkeyutl -sign -rawin -inkey key -in text -out signature
        openssl pkeyutl -verify -rawin -inkey key -in text -sigfile signature
    """,
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_script(bench: Bench, name: str, policy: str) -> None:
    native = bench.start("bash", "-c", SCRIPTS[name], cwd=bench.new_folder()).ends()
    assert native.stdout and not native.stderr
    run = bench.leader("--policy", policy, "bash", "-c", SCRIPTS[name]).verified()
    assert (run.stdout, run.complaints) == (native.stdout, "")
