"""What a contributor adds goes in one place: a fact, a need, a lock format, a framework, a remark. And the log."""

from pathlib import Path
from typing import NamedTuple

import pytest

from abisolve.facts import extract
from abisolve.files import lockfile
from abisolve.files.lockfile.lock_format import FileFormat
from abisolve.index.sources import read_sources
from abisolve.link.analysis import evidence
from abisolve.model.faults import fault_against
from abisolve.model.lock import LockedPin, StoredLock
from abisolve.model.remarks import RemarkKind
from abisolve.model.request import Settings
from abisolve.operations.opening import open_session
from abisolve.packages.repository import open_repository
from abisolve.reporting.install_plans import REASONS
from abisolve.reporting.wordings import WORDINGS
from abisolve.solve.linking.linker import Linker
from abisolve.targets.python_choice import choose_python
from abisolve.targets.target_choice import choose_target
from kit.native import SUFFIX, library, module
from kit.torches import extension, torch
from kit.wheels import addon, core, package, wheel


def test_every_kind_of_remark_has_its_words():
    assert {kind for group in RemarkKind.__subclasses__() for kind in group} == WORDINGS.keys() | REASONS.keys()


class Modules(NamedTuple):
    paths: frozenset[str] = frozenset()


def test_a_registered_fact_is_crawled_and_read_back_from_an_index(cores, abisolve, monkeypatch):
    extractor = extract.Extractor(lambda contents: Modules(frozenset(contents.python_paths())), scans_code=True)
    monkeypatch.setitem(extract.EXTRACTORS, Modules, extractor)

    def fact(**options):
        settings = Settings(**options)
        python = choose_python(settings)
        sources = read_sources(settings, python.real)
        with open_session(sources) as session:
            repository = open_repository(session, sources, choose_target(settings, python, session.disk))
            stored = repository.package(repository.files("core", repository.versions("core")[0])[0])
            return stored.listing and stored.fact(Modules)

    assert fact() == Modules(frozenset({"core/__init__.py"}))
    abisolve("index", "export", "index")
    cores.log.clear()
    assert fact(cache_dir="empty", symbol_index=["index"]) == Modules(frozenset({"core/__init__.py"}))
    assert not [request for request in cores.log if request.path.endswith(".whl")]


class Hooks(NamedTuple):
    """A made-up fact: the lines `# uses host.name`, for a package's extension, and `# offers name`."""

    lines: tuple[str, ...] = ()


def read_hooks(contents):
    modules = contents.files.read_files(contents.python_paths())
    return Hooks(tuple(line for _, data in modules for line in data.decode().splitlines()))


def unmet_hooks(environment, user, paths):
    host = environment.tree.packages.get("host")
    used = [line.removeprefix("# uses host.") for line in user.fact(Hooks).lines if "uses" in line]
    if host and (names := [name for name in used if f"# offers {name}" not in host.fact(Hooks).lines]):
        yield from (fault_against(user, path, host, symbols=names) for path in paths)


def host(version, *hooks):
    return package("host", version, module(), before="".join(f"# offers {hook}\n" for hook in hooks))


@pytest.fixture
def hooks(index, monkeypatch):
    """A kind of need of a shared object. `plug` uses a hook that only host 2.0 and 3.0 offer, of 40 releases."""
    monkeypatch.setitem(extract.EXTRACTORS, Hooks, extract.Extractor(read_hooks, True, applies=lambda package: True))
    monkeypatch.setitem(evidence.KINDS, "hook", evidence.NeedKind(unmet_hooks))
    index.add(*(host(f"{n}.0", "on_start", *(["on_stop"] if n in (2, 3) else [])) for n in range(1, 41)))
    index.add(package("plug", "1.0", module(), requires=["host"], before="# uses host.on_start\n# uses host.on_stop"))
    return index


def test_a_registered_need_moves_a_pin_by_probes(hooks, lock, monkeypatch):
    judged_in_full, pair = [], Linker.pair

    def counted_pair(linker, user, provider, earlier):
        judged_in_full.append(str(provider))
        return pair(linker, user, provider, earlier)

    monkeypatch.setattr(Linker, "pair", counted_pair)
    outcome = lock("plug")
    assert outcome.pins == {"plug": "1.0", "host": "3.0"}
    note = f"held by plug 1.0: not 40.0, where plug/_ext{SUFFIX} needs 1 hook that host 40.0 lacks, such as on_stop"
    assert note in outcome.text
    assert judged_in_full == ["host 3.0"]


def test_a_registered_need_is_refused_with_a_hint_and_checked(hooks, lock, abisolve):
    outcome = lock("plug\nhost>=30")
    assert outcome.code == 1
    assert f"plug/_ext{SUFFIX} needs 1 hook that host 40.0 lacks:\n    on_stop\n" in outcome.err
    assert "write host==3.0 at requirements.in:2" in outcome.err
    Path("pins.txt").write_text("plug==1.0\nhost==4.0\n")
    [fault] = abisolve("check", "pins.txt", "--json").json["faults"]
    assert (fault["path"], fault["providers"], fault["symbols"]) == (f"plug/_ext{SUFFIX}", ["host"], ["on_stop"])


def test_a_registered_lock_format_is_checked(cores, abisolve, monkeypatch):
    cores.add(addon("1.0", "core_b"))

    def read(path, text, choice):
        pins = [LockedPin(*line.split()) for line in text.splitlines()]
        return StoredLock(pins, requirements=(str(path), "\n".join(f"{pin.name}=={pin.version}" for pin in pins)))

    columns = FileFormat("columns", lambda path, text: path.suffix == ".columns", read)
    monkeypatch.setattr(lockfile, "FORMATS", (columns, *lockfile.FORMATS))
    for version, code in (("3.0", 0), ("4.0", 1)):
        Path("lock.columns").write_text(f"addon 1.0\ncore {version}\n")
        assert abisolve("check", "lock.columns").code == code


def test_each_of_two_frameworks_has_its_own_extensions(check):
    rules = "[[package]]\nnames = ['engine']\nbrings = ['libkit.so']\nunstable = ['engine_']\n"
    Path("rules.toml").write_text(
        f"format = 1\n{rules}[[library]]\nsonames = ['libengine.so']\nprojects = ['engine']\n"
    )
    dists = [
        core("2.0", "engine_add", "libengine.so", "engine"),
        torch("2.8.0", "_ZN2at3addEv"),
        package("plug", ext=module(uses="engine_add", needs=[library("libengine.so")]), requires=["engine==1.0"]),
        extension("vision", "1.0", "_ZN2at3addEv", requires=["torch==2.9.0"]),
    ]
    faults = check(dists, "--rules=rules.toml").json["faults"]
    assert {(fault["distribution"], *fault["providers"]) for fault in faults} == {
        ("plug", "engine"),
        ("vision", "torch"),
    }


def test_verbose_sums_up_a_range_of_versions_even_before_a_refusal(index, lock):
    index.add(*(wheel("addon", f"{number}.0", requires=[f"core>{number}0"]) for number in range(1, 6)), wheel("core"))
    index.add(*(wheel("addon", f"{number}.0", yanked="oops") for number in (6, 7)))
    assert [line for line in lock("addon", "-v").err.splitlines() if line.startswith("passed over")] == [
        "passed over addon 6.0 and 7.0, such as 7.0: addon 7.0 was yanked (oops)",
        "passed over addon 1.0 to 5.0 (5 versions), such as 5.0: it requires core>50, but no file meets that",
    ]


def test_verbose_tells_each_decision_and_then_each_request(cores, lock):
    cores.add(addon("1.0", "core_b"), wheel("addon", "2.0", requires=["core>9"]), wheel("addon", "3.0", yanked="oops"))
    url = cores.url.replace("://", "://user:hunter2@")
    said = lock("addon", "-v", "-i", url).err
    assert "passed over addon 3.0: addon 3.0 was yanked (oops)\n" in said
    assert "passed over addon 2.0: it requires core>9, but no file meets that\n" in said
    assert "passed over core 4.0: in addon 1.0, addon/_ext" in said
    assert "GET " not in said
    said = lock("addon", "-vv", "-i", url).err
    assert (f"GET {cores.url}/addon/: " in said, "cache hit: Metadata of core-3.0" in said) == (True, True)
    assert "hunter2" not in said
    said = lock("addon", "-vv", "--offline", "-i", url).err
    assert (f"cache hit: {cores.url}/addon/\n" in said, "hunter2" in said) == (True, False)
    assert "passed over" not in lock("addon", "-U").err
