"""The package's content works by itself, away from the checkout."""

import gzip
import re
import subprocess
from pathlib import Path

import pytest

PACKAGE = Path(__file__).absolute().parent / "mvx.deb"


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, cwd="/").stdout


@pytest.fixture(scope="module")
def root(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("root")
    output("dpkg-deb", "--extract", PACKAGE, folder)
    return folder


def test_runs_a_program(root: Path) -> None:
    assert output(root / "usr/bin/mvx-leader", "echo", "hello") == "hello\n"


@pytest.mark.parametrize("compiler", ["mvx-cc", "mvx-c++"])
def test_compiles_a_program(root: Path, tmp_path: Path, compiler: str) -> None:
    source = tmp_path / "user.c"
    source.write_text("#include <mvx.h>\nint main(void) { return 0; }")
    output(root / "usr/bin" / compiler, source, "-o", tmp_path / "user")
    output(tmp_path / "user")
    assert b"volatile" in gzip.decompress(
        (root / f"usr/share/man/man1/{compiler}.1.gz").read_bytes()
    )


def test_names_its_libraries() -> None:
    assert "libnghttp2" in output("dpkg-deb", "--field", PACKAGE, "Depends")


@pytest.mark.parametrize(
    "command",
    ["mvx-leader", "mvx-follower"]
    + [
        f"mvxctl {verb}"
        for verb in ("certs", "doctor", "protect", "status", "follower", "replay", "scan")
    ],
)
def test_every_flag_is_in_the_man_page_and_the_reference(root: Path, command: str) -> None:
    program, *verb = command.split()
    usage = output(root / "usr/bin" / program, *verb, "--help")
    page = gzip.decompress((root / f"usr/share/man/man1/{program}.1.gz").read_bytes()).decode()
    reference = (root / "usr/share/doc/mvx/reference.md").read_text()
    flags = re.findall(r"^  (--[a-z-]+)", usage, re.MULTILINE)
    assert flags
    for flag in flags:
        assert f".TP\n.B {flag}" in page.replace("\\-", "-") and flag in reference


def test_prometheus_scrapes_what_the_units_bind(root: Path) -> None:
    units = [root / "etc/default/mvx-follower", *root.glob("usr/share/doc/mvx/examples/*.conf")]
    bound = re.findall(r"--metrics-listen ([\w.:]+)", "".join(map(Path.read_text, units)))
    configuration = (root / "usr/share/mvx/monitoring/prometheus.yml").read_text()
    assert bound and len(set(bound)) == len(bound)
    assert sorted(re.findall(r'"(.*:\d+)"', configuration)) == sorted(bound)


@pytest.mark.parametrize(
    "unit", ["haproxy", "nginx", "php8.2-fpm", "postgresql@15-main", "redis-server"]
)
def test_has_an_example(root: Path, unit: str) -> None:
    example = (root / f"usr/share/doc/mvx/examples/{unit}.conf").read_text()
    assert f"/etc/systemd/system/{unit}.service.d/zz-mvx.conf" in example


def test_grafana_is_pointed_at_the_dashboards(root: Path) -> None:
    provider = root / "usr/share/mvx/monitoring/grafana/provisioning/dashboards/mvx.yml"
    [folder] = re.findall(r"path: /(.*)", provider.read_text())
    assert list((root / folder).glob("*.json"))
