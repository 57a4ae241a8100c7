"""mvxctl doctor finds what would stop a run, and names the remedy."""

import shutil

from tests.harness import FAILED, MVXCTL, Bench, Daemon, Job, Word


def doctor(bench: Bench, *followers: Daemon, credentials: Word = "") -> Job:
    addresses = ", ".join(daemon.address for daemon in followers)
    folder = credentials or bench.credentials("leader")
    return bench.start(MVXCTL, "doctor", "--credentials", folder, "--followers", addresses)


def line_on(job: Job, subject: str) -> str:
    [line] = [line for line in job.stdout.splitlines() if f" {subject}: " in line]
    return line


def test_host_alone(bench: Bench) -> None:
    job = bench.start(MVXCTL, "doctor").ends()
    for subject in ("kernel", "ptrace"):
        assert line_on(job, subject).startswith("ok")
    # A container may earn these a warning.
    assert line_on(job, "seccomp") and line_on(job, "namespaces")


def test_crippled_processor_fails(bench: Bench) -> None:
    job = bench.start(MVXCTL, "doctor", env={"MVX_HIDE_CPU_FEATURES": "sse2"}).ends(1)
    assert "lacks sse2" in line_on(job, "processor")


def test_each_follower_gets_its_own_verdict(bench: Bench) -> None:
    good, gone = bench.follower(), bench.follower()
    foreign = bench.follower(credentials=bench.credentials("127.0.0.1", authority="abroad"))
    crippled = bench.follower(via=["env", "MVX_HIDE_CPU_FEATURES=sse2"])
    older = bench.follower(via=["env", "MVX_HIDE_CPU_FEATURES=sse3"])
    gone.kill()
    job = doctor(bench, good, gone, foreign, crippled, older).ends(1)
    for daemon, grade, words in (
        (good, "ok", "protocol version"),
        (gone, "FAILED", "Start mvx-follower"),
        (foreign, "FAILED", "mvxctl certs"),
        (crippled, "FAILED", "lacks sse2"),
        (older, "warning", "lacks sse3"),
    ):
        line = line_on(job, f"follower {daemon.address}")
        assert line.startswith(grade) and words in line
    doctor(bench, good, older).ends()


def test_followers_credentials_suit_only_its_own_host(bench: Bench) -> None:
    folder = bench.credentials("127.0.0.1")
    assert "holds a follower's" in bench.run(MVXCTL, "doctor", "--credentials", folder)
    job = doctor(bench, bench.follower(), credentials=folder).ends(1)
    assert line_on(job, "credentials").startswith("FAILED")


def test_warns_before_credentials_expire(bench: Bench) -> None:
    issued = bench.credentials("leader")
    folder = shutil.copytree(issued, bench.work / "short")
    bench.run(
        *("openssl", "req", "-x509", "-key", folder / "key.pem", "-out", folder / "cert.pem"),
        *("-config", "/dev/null", "-subj", "/CN=leader", "-days", 3),
        *("-addext", "extendedKeyUsage=clientAuth"),
        *("-CA", issued.parent / "ca.pem", "-CAkey", issued.parent / "ca-key.pem"),
    )
    job = bench.start(MVXCTL, "doctor", "--credentials", folder).ends()
    assert line_on(job, "credentials").startswith("warning")


def test_stray_argument(bench: Bench) -> None:
    assert "--followers" in bench.start(MVXCTL, "doctor", "hostB").ends(FAILED).stderr


def test_two_authorities_are_trusted_during_a_change(bench: Bench) -> None:
    old, new = bench.credentials("leader"), bench.credentials("127.0.0.1", authority="new")
    both = (old / "ca.pem").read_text() + (new / "ca.pem").read_text()
    for folder in (old, new):
        (folder / "ca.pem").write_text(both)
    doctor(bench, bench.follower(credentials=new), credentials=old).ends()
