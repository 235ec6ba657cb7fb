"""A `Refusal` is internal data. A user, or a program, only ever gets a NoSolutionError."""

import pkgutil
from importlib import import_module
from pathlib import Path

import pytest

import abisolve as api
from abisolve.index.finder import Finder
from abisolve.model.errors import Refusal
from abisolve.reporting import refusal_errors
from kit.environments import Environment
from kit.managers import Project
from kit.wheels import addon


def kinds_under(kind):
    for subclass in kind.__subclasses__():
        if subclass.__module__.startswith("abisolve."):
            yield subclass
            yield from kinds_under(subclass)


def test_every_kind_of_refusal_has_a_wording():
    for module in pkgutil.walk_packages(api.__path__, "abisolve."):
        if "Refusal" in Path(module.module_finder.find_spec(module.name).origin).read_text():
            import_module(module.name)
    kinds = set(kinds_under(Refusal))
    assert kinds
    assert kinds == set(refusal_errors.wordings())


class MadeUp(Refusal):
    pass


@pytest.fixture
def refusing(cores, monkeypatch):
    """Every look at an index raises a refusal, from far below the operation."""

    def refuse(finder, name):
        raise MadeUp

    cores.add(addon("1.0", "core_b"))
    monkeypatch.setattr(Finder, "project", refuse)
    monkeypatch.setattr(refusal_errors, "wordings", lambda: {MadeUp: lambda refusal: api.NoSolutionError("made up")})
    return cores


def test_no_refusal_leaves_a_public_function(refusing, monkeypatch):
    environment = api.Settings(python=Environment(Path("env").absolute()).folder)
    project = Project("uv", refusing, monkeypatch)
    project.write("addon")
    project.run("lock")
    served = api.Settings(index_url=refusing.url)
    requests = {
        "lock": api.LockRequest(requirements=["addon"], settings=served),
        "check": api.CheckRequest(pins=["addon==1.0"], settings=served),
        "inspect": api.InspectRequest(wheel="addon", settings=served),
        "install": api.InstallRequest(requirements=["addon"], settings=environment),
        "fix": api.FixRequest(),
    }
    assert set(requests) == {name for name in api.__all__ if name.islower() and callable(getattr(api, name))}
    for name, request in requests.items():
        with pytest.raises(api.NoSolutionError, match="made up"):
            getattr(api, name)(request)


@pytest.mark.parametrize(
    "command", ["lock pins.in", "check pins.in", "verify pins.in", "inspect addon", "matrix addon core", "crawl addon"]
)
def test_no_refusal_leaves_a_command(refusing, abisolve, command):
    Path("pins.in").write_text("addon==1.0\n")
    outcome = abisolve(*command.split())
    assert (outcome.code, outcome.err.splitlines()[0]) == (1, "error: made up")
