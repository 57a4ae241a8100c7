"""One run to do harm to: a leader in this network namespace, and followers in others."""

import contextlib
import os
import random
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor

from tests import proc
from tests.faults.files import Damage, contents_of, occurrences
from tests.faults.relay import Relay
from tests.faults.workload import Client, Workload
from tests.harness import Bench, Daemon, Word, eventually
from tests.healing.steering import Control


def monitor_of(daemon: Daemon) -> int:
    # A variant may end between the two looks.
    return daemon.until("a monitor", lambda: proc.tracer(daemon.variants()[0]))


class Host:
    """A network namespace with a link to this one."""

    def __init__(self, bench: Bench, number: int) -> None:
        self.leader_ip, self.ip = f"10.99.{number}.1", f"10.99.{number}.2"
        holder = bench.start("unshare", "--net", "sh", "-c", "echo ready; exec sleep infinity")
        holder.until_printed("ready")
        self.enter: list[Word] = ["nsenter", "--net", "--target", holder.pid]
        link = f"host{number}"
        bench.run("ip", "link", "add", link, "type", "veth", "peer", link, "netns", holder.pid)
        # The kernel would take its time over it.
        bench.callback(bench.run, "ip", "link", "delete", link)
        for side, ip in (([], self.leader_ip), (self.enter, self.ip)):
            bench.run(*side, "ip", "address", "add", f"{ip}/24", "dev", link)
            bench.run(*side, "ip", "link", "set", link, "up")


class Stage:
    """Faults befall `victim`, or the leader. The run needs only one of its followers."""

    def __init__(self, bench: Bench, workload: Workload, seed: str, followers: int) -> None:
        self.bench = bench
        self.workload = workload
        # Threads draw at their own pace, so each has its own dice.
        self.dice = random.Random(seed)
        self.client = Client(workload, bench.work, random.Random(self.dice.random()))
        self.damage = Damage()
        self.host = Host(bench, 1)
        other = Host(bench, 2)
        self.bystanders = [bench.follower(other.ip, via=other.enter) for _ in range(followers - 1)]
        self.control = Control(bench)

    def start_victim(self, relayed: bool, disk_full: bool) -> None:
        via = self.host.enter
        if disk_full:
            # A follower's cache is in the folder that it starts in.
            fill = (
                "mkdir cache && mount -t tmpfs -o size=64k none cache && fallocate -l 64k cache/x"
            )
            via = [*via, "unshare", "--mount", "sh", "-c", f'{fill} && exec "$@"', "sh"]
        credentials = self.bench.credentials("127.0.0.1" if relayed else self.host.ip)
        self.victim: Daemon = self.bench.follower(self.host.ip, credentials, via)
        if relayed:
            self.relay = Relay((self.host.ip, self.victim.port), random.Random(self.dice.random()))
            self.bench.enter_context(self.relay)
            self.victim.address = self.relay.address

    def start_leader(self, *flags: str) -> None:
        self.leader = self.bench.leader(
            *("--min-followers=1", "--transport=grpc", "--verbose", self.control.flag, *flags),
            *("--", *self.workload.program),
            followers=[self.victim, *self.bystanders],
            # It saves there what it removes from the program's files.
            env=self.bench.environment | {"TMPDIR": str(self.bench.new_folder())},
        )
        self.leader.until("the program to answer", lambda: self.client.read().returncode == 0)
        self.bench.callback(self.client.stop)
        self.client.start()

    def await_writes(self, count: int) -> None:
        goal = len(self.client.acknowledged) + count
        self.leader.until("acknowledged writes", lambda: len(self.client.acknowledged) >= goal)

    def await_stragglers(self) -> None:
        goal = max(each["events_verified"] for each in self.control.followers())
        self.leader.until(
            "those behind the quorum",
            lambda: min(each["events_verified"] for each in self.control.followers()) >= goal,
        )

    def await_join(self) -> Daemon:
        """Waits until the victim begins to join, and returns its source."""

        def sources() -> list[str]:
            return re.findall(r"is joining, as a copy of (\S+)\.", self.leader.stderr)

        source = self.leader.until("the join", sources)[0]
        return next(daemon for daemon in self.bystanders if daemon.address == source)

    def victims_monitor(self) -> int:
        return monitor_of(self.victim)

    def kill_run(self, daemon: Daemon) -> None:
        os.kill(monitor_of(daemon), signal.SIGKILL)

    def freeze(self, pid: int) -> None:
        os.kill(pid, signal.SIGSTOP)
        eventually("the stop", lambda: proc.status(pid)["State"].startswith("T"))

    def drop_packets(self, to_victim: bool) -> None:
        """Sends them to a hardware address that nobody has, so that the sender sees no error."""
        side, ip = ([], self.host.ip) if to_victim else (self.host.enter, self.host.leader_ip)
        entry = (ip, "lladdr", "02:00:00:00:00:01", "dev", "host1", "nud", "permanent")
        self.bench.run(*side, "ip", "neighbour", "replace", *entry)

    def restore_packets(self) -> None:
        for side in ([], self.host.enter):
            self.bench.run(*side, "ip", "neighbour", "flush", "dev", "host1", "nud", "permanent")

    def corrupt(self, variants: list[int]) -> tuple[bytes, bytes]:
        """Flips a bit in each copy of a stored token. Returns it as it was, and as it is."""
        token = self.dice.choice(self.client.acknowledged)
        at, bit = self.dice.randrange(len(token)), 1 << self.dice.randrange(4)
        corrupted = token[:at] + bytes([token[at] ^ bit]) + token[at + 1 :]
        copies = 0
        for pid in variants:
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                while address := proc.find(pid, token):
                    proc.poke(pid, address, corrupted)
                    copies += 1
        assert copies, "the program does not keep its tokens in memory, so no bit could be flipped"
        return token, corrupted

    def flip_bit(self, variants: list[int]) -> None:
        """Corrupts a token, and has the program save and send it."""
        self.client.stop()
        token, corrupted = self.corrupt(variants)
        self.damage.unverified[corrupted] = "the corrupted value"
        if self.workload.copy:
            self._write_unverified(token, corrupted)
        reply = self.client.read()
        assert corrupted not in reply.stdout + reply.stderr, "an unverified byte got out"

    def _write_unverified(self, token: bytes, corrupted: bytes) -> None:
        """Keeps the followers from halting the run until the token, and a new one, are on disk."""
        late, written = self.client.new_token(), None
        monitors = [monitor_of(daemon) for daemon in (self.victim, *self.bystanders)]
        with ThreadPoolExecutor() as pool, contextlib.ExitStack() as frozen:
            for monitor in monitors:
                self.freeze(monitor)
                frozen.callback(os.kill, monitor, signal.SIGCONT)
            known = occurrences(self.bench.work, token, corrupted)
            pool.submit(self.client.copy)
            if self._reaches_files(known + 1, token, corrupted):
                self.damage.unverified[late] = "a write that followed the divergence"
                written = pool.submit(self.client.write, late)
                self._reaches_files(1, late)
                self.damage.before_halt = contents_of(self.bench.work)
        assert not (written and written.result()), "an unverified reply got out"

    def _reaches_files(self, count: int, *texts: bytes) -> bool:
        """Gives up soon, since the program may come to a call that waits for the followers."""
        deadline = time.monotonic() + 1
        while occurrences(self.bench.work, *texts) < count:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.005)
        return True
