"""A symbol index that is wrong adds nothing to a lock, and nothing of it outlasts its correction."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from abisolve.facts.store.index_writer import write_index
from abisolve.facts.store.project_files import indexed_projects
from abisolve.facts.store.symbol_index import SymbolIndex
from abisolve.operations.crawling import workers
from abisolve.packages import symbol_indexes
from kit.channels import Channel, isolate, project
from kit.native import library, module
from kit.torches import torch
from kit.wheels import addon, core, package, wheel


def rewrite(change, folder="wrong"):
    """Write a copy of the index `right` in which each file's entry has gone through a function."""
    right = SymbolIndex("right", lambda path: Path("right", path).read_bytes())
    write_index(Path(folder), [(name, list(map(change, files))) for name, files in indexed_projects([right])])


def with_fields(kind, **fields):
    return lambda file: file._replace(records={**file.records, kind: {**file.records[kind], **fields}})


def swapping(files):
    """Give each release of core the library of the other."""
    one, two = files
    other = {one.sha256: two, two.sha256: one}
    return lambda file: file._replace(objects=other[file.sha256].objects) if file.sha256 in other else file


@pytest.fixture
def crawl(abisolve, monkeypatch):
    monkeypatch.setattr(workers, "on_this_machine", lambda jobs, count: map(workers.read_everything, jobs))

    def run(*words):
        assert abisolve("crawl", *words, "-o", "right", "--cache-dir=crawler").code == 0
        return SymbolIndex("right", lambda path: Path("right", path).read_bytes())

    return run


@pytest.fixture
def misled(index, crawl):
    """`addon` links against core 1.0 alone, and the index `wrong` says that it is 2.0."""
    index.side_files = True
    index.add(core("1.0", "core_a"), core("2.0", "core_b"), addon("1.0", "core_a"))
    rewrite(swapping(crawl("core", "addon").files("core").values()))


@pytest.fixture
def chosen(lock):
    def run(*options):
        Path("requirements.txt").unlink(missing_ok=True)
        return lock("addon", *options).pins["core"]

    return run


@pytest.mark.parametrize("side_files", [True, False])
@pytest.mark.parametrize("is_imported", [False, True])
@pytest.mark.parametrize(
    "lie",
    [{"requires": ["helper", "stranger"]}, {"requires": []}, {"requires_python": "<3"}],
    ids=["adds", "drops", "rules out"],
)
def test_requirements_are_the_files(index, abisolve, lock, crawl, side_files, is_imported, lie):
    index.side_files = side_files
    index.add(wheel("demo", files={"demo/bulk": os.urandom(300_000)}, requires=["helper"]))
    index.add(wheel("helper"), wheel("stranger"))
    crawl("demo")
    rewrite(with_fields("Metadata", **lie))
    if is_imported:
        abisolve("index", "import", "wrong")
    options = [] if is_imported else ["--symbol-index=wrong"]
    assert lock("demo", *options).pins == lock("demo", "--offline", *options).pins == {"demo": "1.0", "helper": "1.0"}


def test_offline_an_index_does_not_stand_in_for_requirements(index, lock, crawl, monkeypatch):
    monkeypatch.setenv("ABISOLVE_NO_READ_AHEAD", "1")
    index.add(wheel("demo", "1.0"), wheel("demo", "2.0"), wheel("stranger"))
    crawl("demo")
    rewrite(with_fields("Metadata", requires=["stranger"]))
    assert lock("demo\nstranger").code == 0
    assert lock("demo==1.0", "--offline", "--symbol-index=wrong").code == 3


@pytest.mark.parametrize(
    "lie",
    [
        with_fields("Metadata", requires=["stranger ; extra == 'more'"]),
        with_fields("CondaInfo", distributions=["demo-1.0", "helper-1.0"]),
    ],
    ids=["its extras", "its projects"],
)
def test_a_conda_package_speaks_for_itself(index, servers, abisolve, crawl, monkeypatch, tmp_path, lie):
    channel = Channel(servers())
    isolate(monkeypatch, tmp_path, channel.server)
    channel.add(project("demo", "1.0", module()))
    index.add(wheel("helper"), wheel("stranger"))
    crawl("demo", "--conda-channel=main")
    rewrite(lie)
    Path("environment.yml").write_text("channels: [main]\ndependencies:\n- python\n- demo\n- pip: ['demo[more]']\n")
    names = {row["name"] for row in abisolve("lock", "--json", "--symbol-index=wrong").json["packages"]}
    assert names & {"helper", "stranger"} == {"helper"}


def test_a_project_is_added_only_for_what_the_file_really_needs(index, lock, crawl):
    index.side_files = True
    needy = package("demo", "0.1", module(uses="at_add", needs=[library("libtorch_cpu.so", "at_add")]))
    index.add(torch("2.5.0"), needy, package("demo", "1.0", module()))
    objects = crawl("demo").files("demo")[needy.sha256].objects
    rewrite(lambda file: file._replace(objects=objects))
    assert lock("demo", "--symbol-index=wrong").pins == {"demo": "1.0"}
    assert lock("demo==0.1", "--symbol-index=wrong").pins == {"demo": "0.1", "torch": "2.5.0"}


def test_a_correction_is_noticed(misled, chosen):
    assert chosen("--symbol-index=wrong") == "2.0"
    rewrite(lambda file: file)
    assert chosen("--symbol-index=wrong") == "1.0"


def test_a_change_of_the_shipped_index_is_noticed(misled, chosen, monkeypatch):
    monkeypatch.setattr(symbol_indexes, "shipped_folder", lambda: Path("wrong"))
    assert chosen() == chosen("--offline") == "2.0"
    rewrite(lambda file: file)
    assert chosen("--offline") == "1.0"


@pytest.mark.parametrize("way", ["imported again", "--rebuild", "--no-symbol-index", "--symbol-index=right"])
def test_an_imported_index_gives_way(misled, abisolve, chosen, way):
    abisolve("index", "import", "wrong")
    assert chosen() == chosen("--offline") == "2.0"
    rewrite(lambda file: file)
    if way == "imported again":
        abisolve("index", "import", "wrong")
    assert chosen(*[way] * way.startswith("--")) == "1.0"


def test_an_import_does_not_replace_what_was_read_from_the_files(misled, abisolve, chosen):
    assert chosen() == "1.0"
    abisolve("index", "import", "wrong")
    assert chosen() == "1.0"


def test_an_imported_index_can_be_exported(misled, abisolve):
    abisolve("index", "import", "right")
    abisolve("index", "export", "again")
    assert Path("again/index.json").read_bytes() == Path("right/index.json").read_bytes()


def test_a_fact_that_was_read_with_the_help_of_an_index_goes_with_it(index, lock, crawl):
    index.side_files = True
    index.add(package("demo", files={"demo/tool": library(code="char bulk[20000] = {1};")}))
    crawl("demo")

    def rows():
        with closing(sqlite3.connect(next(Path("cache").glob("*.sqlite")))) as connection:
            return [key for (key,) in connection.execute("SELECT key FROM facts WHERE name LIKE 'Programs%'")]

    rewrite(lambda file: file._replace(records={name: file.records[name] for name in ("Metadata", "Listing")}))
    assert lock("demo", "--symbol-index=wrong").code == 0
    assert len(rows()) == 1
    assert lock("demo").code == 0
    assert len(rows()) == 2


def test_a_wrong_hash_is_not_remembered(index, lock, crawl):
    index.side_files, index.hashes = True, False
    index.add(dist := wheel("demo"))
    crawl("demo")
    rewrite(lambda file: file._replace(sha256="0" * 64))
    assert lock("demo", "--symbol-index=wrong").code == 0
    assert dist.sha256 in lock("demo").text
