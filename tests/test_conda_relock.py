"""Locking an environment again changes nothing."""

import json
import random
from pathlib import Path

import pytest

from abisolve.solve.conda_search import MAX_TRIES
from kit.channels import SITE, Channel, conda, isolate, project, split_core
from kit.native import SUFFIX, module
from kit.wheels import addon, wheel

OUTPUTS = ("conda-lock.yml", "conda.lock")
SYMBOLS = ("core_a", "core_b", "core_c")


@pytest.fixture
def channel(index, monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path, index)
    return Channel(index)


def write(specs, pip, channels=("main",)):
    Path("environment.yml").write_text(json.dumps({"channels": channels, "dependencies": [*specs, {"pip": pip}]}))


def locks():
    return {name: Path(name).read_text() for name in (*OUTPUTS, "requirements.txt") if Path(name).exists()}


def extension(name, version, uses, needs="pycore", **more):
    return project(name, version, module(uses=uses, needs=["libcore.so"]), depends=[needs], **more)


def chosen(outcome, name):
    assert outcome.code == 0, outcome.err
    return [(row["version"], row["manager"]) for row in outcome.json["packages"] if row["name"] == name]


def random_world(chance, channel, index):
    """Three releases of a provider, and extensions of it as wheels, as conda packages, or as both."""
    releases = ["1.0", "2.0", "3.0"]
    second = Channel(index, "second")
    Path(".condarc").write_text(f"channel_priority: {chance.choice(['strict', 'flexible', 'disabled'])}")
    for version in releases:
        for home in chance.choice([[channel], [channel], [channel], [second], [channel, second]]):
            home.add(*split_core(version, " ".join(sorted(chance.sample(SYMBOLS, chance.randint(1, 2))))))
    for name in ("addon", "plugin"):
        for version in chance.sample(releases, chance.randint(1, 2)):
            requires = [chance.choice(["core", "core", "core<3", "core>1"])]
            index.add(addon(version, chance.choice([*SYMBOLS, "core_z"]), name, requires))
        for version in chance.sample(releases, 2):
            needs = chance.choice(["pycore", "pycore", "pycore <3"])
            stated = chance.choice([version, version, f"{version}.7"])
            channel.add(extension(name, version, chance.choice(SYMBOLS), needs, stated=stated))
    for version in releases[:2]:
        side = {f"{SITE}/tool/side{SUFFIX}": module("side", chance.choice([*SYMBOLS, "core_z"]), ["libcore.so"])}
        channel.add(project("tool", version, module(), side, ["pycore"], stated=f"{version}.7"))
        index.add(wheel("app", version, requires=[chance.choice(["addon", "plugin", "core<3"])]))
    specs = [chance.choice(["pycore", "pycore", "pycore<3", "pycore>1", "second::pycore"])]
    specs += chance.sample(["tool", "tool", "plugin", "python", "python"], 1)
    write(specs, chance.sample(["addon", "plugin", "app"], chance.randint(1, 2)), ["main", "second"])


@pytest.mark.parametrize("seed", range(30))
def test_a_second_lock_of_a_random_world_is_the_first(channel, index, abisolve, seed):
    random_world(random.Random(seed), channel, index)
    codes = [abisolve("lock", "-o", output).code for output in OUTPUTS]
    assert codes in ([0, 0], [1, 1])
    first = locks()
    assert [abisolve("lock", "-o", output).code for output in OUTPUTS] == codes
    assert locks() == first


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_moved_conda_package_keeps_its_reason_while_the_cause_is_locked(channel, index, abisolve, output):
    channel.add(*split_core("1.0", "core_a"), *split_core("2.0", "core_b"), extension("plugin", "1.0", "core_a"))
    channel.add(extension("plugin", "2.0", "core_b", stated="2.0.7"), extension("plugin", "3.0", "core_c"))
    index.add(addon("1.0", "core_b"))
    write(["pycore=2", "plugin"], ["addon"])
    abisolve("lock", "-o", output)
    first = locks()
    assert "held by conda:libcore 2.0: not 3.0" in first[output]
    assert (abisolve("lock", "-o", output).code, locks()) == (0, first)
    channel.add(*split_core("2.1", "core_b"))
    abisolve("lock", "-o", output, "-Ppycore", "-Plibcore")
    assert "held by" not in locks()[output]


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_project_taken_from_conda_stays_until_it_is_upgraded_or_dropped(channel, index, abisolve, output):
    def lock(*options):
        return abisolve("lock", "--json", "-o", output, *options)

    channel.add(*split_core("2.0", "core_b"), extension("addon", "1.0", "core_b"))
    index.add(addon("1.0", "core_a"))
    write(["pycore"], ["addon"])
    assert chosen(lock(), "addon") == [("1.0", "conda")]
    first = locks()
    index.add(addon("2.0", "core_b"))
    assert ("addon 1.0 is taken from conda" in lock().err, locks()) == (True, first)
    for option in ("-U", "-Paddon"):
        assert chosen(lock("--dry-run", option), "addon") == [("2.0", "pip")]
    write(["pycore", "pip"], [])
    assert chosen(lock(), "addon") == []


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_provider_with_more_releases_than_there_are_tries(channel, index, abisolve, output):
    """As numpy and pandas==2.0.3: conda's build of the project shows which provider the wheel needs."""
    channel.add(*split_core("1.0", "core_a"), extension("addon", "1.0", "core_a", "pycore <2"))
    channel.add(*(package for minor in range(MAX_TRIES + 1) for package in split_core(f"2.{minor}", "core_b")))
    index.add(addon("1.0", "core_a"))
    write(["pycore"], ["addon"])
    outcome, first = abisolve("lock", "--json", "-o", output), locks()
    assert (abisolve("lock", "-o", output).code, locks()) == (0, first)
    assert chosen(outcome, "addon") + chosen(outcome, "pycore") == [("1.0", "pip"), ("1.0", "conda")]
    assert "held by addon 1.0" in first[output]


def test_a_package_stays_although_a_release_that_saves_its_side_module_appears(channel, abisolve):
    channel.add(project("demo", "1.0", module(), {f"{SITE}/demo/side{SUFFIX}": module("side", "absent")}))
    write(["demo"], [])
    assert "lost: demo 1.0" in abisolve("lock").err
    first = locks()
    channel.add(project("demo", "2.0", module(), {f"{SITE}/demo/side{SUFFIX}": module("side")}))
    assert (abisolve("lock").code, locks()) == (0, first)
    assert chosen(abisolve("lock", "--json", "-U"), "demo") == [("2.0", "conda")]


def test_a_pin_stays_on_its_channel_where_two_have_the_same_file_name(channel, index, abisolve):
    second = Channel(index, "second")
    channel.add(conda("data"))
    second.add(conda("data"))
    write(["second::data"], [])
    assert abisolve("lock").code == 0
    first = locks()
    second.add(conda("data", "2.0"))
    assert (abisolve("lock").code, locks()) == (0, first)


def test_a_wheel_and_a_conda_package_of_one_name_keep_their_own_notes(channel, index, abisolve):
    channel.add(*split_core("1.0", "core_a"), *split_core("2.0", "core_b"))
    index.add(addon("1.0", "core_a", "libcore"), addon("2.0", "core_z", "libcore"))
    write(["pycore"], ["libcore"])
    abisolve("lock")
    first = locks()
    assert first["conda-lock.yml"].count("held by") == 2
    assert (abisolve("lock").code, locks()) == (0, first)
