import gc
import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from abisolve.cli import main
from abisolve.files.lockfile.requirements_txt import read_pins
from kit import real
from kit.server import Server
from kit.wheels import core

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Keep the garbage collector from going through all the collected tests again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def _isolated(request, tmp_path, monkeypatch):
    """Each test has a folder and a cache of its own, and none of this machine's settings."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ABISOLVE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    for name in ("PIP_FIND_LINKS", "VIRTUAL_ENV", "CONDA_PREFIX", "JPY_PARENT_PID", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    if request.node.get_closest_marker("registry"):
        return
    for name in [*os.environ]:
        if name.upper().startswith(("PIP_", "UV_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("PIP_RETRIES", "1")
    # A test that forgets to name its index must not reach a real one.
    (tmp_path / "no-index").mkdir()
    monkeypatch.setenv("PIP_INDEX_URL", (tmp_path / "no-index").as_uri())


@pytest.fixture
def servers():
    started = []

    def start(tls=None):
        started.append(Server(tls))
        return started[-1]

    yield start
    for server in started:
        server.close()


@pytest.fixture
def index(servers, monkeypatch):
    server = servers()
    monkeypatch.setenv("PIP_INDEX_URL", server.url)
    return server


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def text(self):
        assert self.code == 0, self.err
        return Path("requirements.txt").read_text()

    @property
    def pins(self):
        return {entry.name: str(entry.version) for entry in read_pins(self.text)}

    def runs(self, code, installer="uv"):
        """Whether the lock installs, and this code then runs."""
        assert self.code == 0, self.err
        error = real.python(code, real.install(installer, "requirements.txt", Path.cwd() / f"site-{installer}"))
        assert error is None
        return True


@pytest.fixture
def abisolve(capsys):
    def run(*arguments):
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        return Outcome(code, *capsys.readouterr())

    return run


@pytest.fixture
def lock(abisolve):
    def run(requirements, *options):
        Path("requirements.in").write_text(requirements + "\n")
        return abisolve("lock", *options)

    return run


@pytest.fixture
def install(abisolve):
    """Install into an environment. Unless that succeeds and is no dry run, nothing may have changed there."""

    def run(environment, *words):
        before = environment.snapshot()
        outcome = abisolve("install", "--python", environment.folder, *words)
        if outcome.code or "-n" in words:
            assert environment.snapshot() == before
        return outcome

    return run


@pytest.fixture
def check(abisolve, tmp_path):
    """Judge these wheels, as local files."""

    def run(dists, *options):
        Path("pins.txt").write_text("".join(f"{dist.save(tmp_path / 'wheels')}\n" for dist in dists))
        return abisolve("check", "pins.txt", "--json", *options)

    return run


@pytest.fixture
def cores(index):
    """Linking is not monotonic: `core_b` comes, goes, and the newest has neither."""
    index.add(core("1.0", "core_a"), core("2.0", "core_a core_b"), core("3.0", "core_a core_b"), core("4.0", "core_c"))
    return index


@pytest.fixture
def refused(lock):
    """Expect an exit code, and the lock that was there to stay."""
    earlier = "# an earlier lock\nother==1.0\n"

    def run(code, requirements, *options):
        Path("requirements.txt").write_text(earlier)
        outcome = lock(requirements, *options)
        assert outcome.code == code, outcome.err
        assert Path("requirements.txt").read_text() == earlier
        return outcome.err

    return run
