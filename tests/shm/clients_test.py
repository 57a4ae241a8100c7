"""Unmodified programs share memory with peers that mvx does not monitor."""

import os
import random
import shutil
import signal
import struct
from pathlib import Path

import pytest

from tests.harness import NOT_ROOT, Bench, Job, unused_port
from tests.shm.programs import accesses

WIDTH, HEIGHT = 160, 120


def test_sqlite_shares_its_write_ahead_log(bench: Bench) -> None:
    bench.run("sqlite3", "db", "pragma journal_mode=wal; create table t(n)")
    writers = [bench.leader("sqlite3", "db"), bench.start("sqlite3", "db")]
    for turn in range(4):
        for writer in writers:
            writer.feed(
                ".timeout 60000\n" + "insert into t values (1);\n" * 5 + f".shell echo turn{turn}\n"
            )
        for writer in writers:
            writer.until_printed(f"turn{turn}")
    writers[0].feed("select count(*) from t;\n")
    assert writers[0].verified().stdout.endswith("\n40\n")
    assert min(accesses(writers[0])) > 0
    writers[1].ends()
    assert bench.run("sqlite3", "db", "pragma integrity_check") == "ok\n"


def test_fontconfig_reads_a_cache_in_the_home_folder(bench: Bench) -> None:
    home = Path(bench.environment["HOME"])
    shutil.copytree(
        "/usr/share/fonts/truetype/dejavu", home / "fonts", copy_function=shutil.copyfile
    )
    (home / "fonts.conf").write_text(
        f"<fontconfig><dir>{home}/fonts</dir><cachedir>{home}/.cache</cachedir></fontconfig>"
    )
    bench.environment["FONTCONFIG_FILE"] = str(home / "fonts.conf")
    bench.run("fc-cache")
    run = bench.leader("fc-list", ":", "file", "family", "style").verified()
    assert "DejaVu Sans" in run.stdout
    assert run.stdout == bench.run("fc-list", ":", "file", "family", "style")
    assert sum(accesses(run)) > 100


@pytest.mark.parametrize("flags", [[], ["--shm-internal=/dev/shm/*"]], ids=["external", "internal"])
def test_python_processes_share_named_semaphores(bench: Bench, flags: list[str]) -> None:
    code = "import multiprocessing as m; print(sum(m.Pool(2).map(abs, range(100))))"
    run = bench.leader(*flags, "/usr/bin/python3", "-c", code).verified()
    assert run.stdout == "4950\n"
    assert (sum(accesses(run)) == 0) == bool(flags)


def test_postgres_under_pgbench(bench: Bench) -> None:
    programs, port = Path("/usr/lib/postgresql/15/bin"), unused_port()
    bench.run(*NOT_ROOT, programs / "initdb", "--no-sync", "-A", "trust", "-U", "postgres", "data")
    server = (programs / "postgres", "-D", "data", "-F", "-h", "127.0.0.1", "-k", "", "-p", port)
    # It writes addresses to its own files, which any diversity stops.
    run = bench.leader("--diversity=none", *server, via=NOT_ROOT)
    run.until("the server", lambda: "ready to accept" in run.stderr)
    pgbench = (programs / "pgbench", "-h", "127.0.0.1", "-p", port, "-U", "postgres")
    bench.run(*pgbench, "-i", "postgres")
    assert "processed: 60/60" in bench.run(*pgbench, "-c", 3, "-t", 20, "postgres")
    run.signal(signal.SIGTERM)
    assert min(accesses(run.verified())) > 0


def play(bench: Bench, monitored: bool) -> tuple[Job, bytes]:
    """Lets MPlayer show the film on a display of its own. Returns what that shows at the end."""
    folder = bench.new_folder()
    # It prints the number of a free display, and keeps its screen in a file.
    size = f"{WIDTH}x{HEIGHT}x24"
    server = bench.start(
        "Xvfb",
        "-displayfd",
        1,
        "-screen",
        0,
        size,
        "-fbdir",
        folder,
        "-nolisten",
        "tcp",
        "-nolisten",
        "unix",
        "-nocursor",
    )
    server.until_printed("\n")
    command = (
        *("mplayer", "-noconfig", "all", "-nolirc", "-nosound", "-vo", "x11", "-quiet"),
        # FFmpeg's messages show addresses in its libraries, which mvx rightly stops.
        *("-demuxer", "y4m", "-msglevel", "all=1:vo=6:global=6", "-nojoystick"),
        *("-slave", "-idle", "-fixed-vo", "-benchmark", "-geometry", "0:0", "film.y4m"),
    )
    options = {"env": bench.environment | {"DISPLAY": f":{server.stdout.strip()}"}}
    # One of its libraries starts with 131,072 rdtsc. Their stops are far quicker on one core.
    one_core = ("taskset", "--cpu-list", max(os.sched_getaffinity(0)))
    player = (
        bench.leader(*command, via=one_core, **options)
        if monitored
        else bench.start(*command, **options)
    )
    player.until_printed("EOF code")
    assert "Sharing memory" in player.stdout
    dump = (folder / "Xvfb_screen0").read_bytes()
    player.feed("quit\n")
    return player, dump[-4 * WIDTH * HEIGHT :]


def test_mplayer_draws_through_mit_shm(bench: Bench) -> None:
    dice = random.Random(1)
    frames = (b"FRAME\n" + dice.randbytes(WIDTH * HEIGHT * 3 // 2) for _ in range(3))
    header = f"YUV4MPEG2 W{WIDTH} H{HEIGHT} F25:1 Ip A1:1 C420jpeg\n"
    (bench.work / "film.y4m").write_bytes(header.encode() + b"".join(frames))

    native, expected = play(bench, monitored=False)
    native.ends()
    assert len(set(struct.iter_unpack("I", expected))) > WIDTH * HEIGHT // 2
    run, shown = play(bench, monitored=True)
    assert sum(accesses(run.verified())) > 0
    assert shown == expected
