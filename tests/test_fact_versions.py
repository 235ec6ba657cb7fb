"""A fact that another version of its extractor or reader stored is read again from the wheel."""

from pathlib import Path

import pytest

from abisolve.facts import extract
from abisolve.facts.extract.code_hints import CodeHints
from abisolve.formats.binary import shared_object
from abisolve.model import facts
from abisolve.model.symbols import SymbolTable
from abisolve.operations.crawling import workers
from abisolve.solve.linking import verdict_cache
from kit.native import library
from kit.wheels import addon, core, package


def new_release(monkeypatch):
    monkeypatch.setattr(verdict_cache, "_analysis_digest", lambda: "of other code")


@pytest.fixture(params=["cache", "index", "import"])
def stored_in(request, abisolve, index, monkeypatch):
    """Crawl some projects, and return the options under which a run finds those facts in one of the three places."""
    index.side_files = True
    monkeypatch.setattr(workers, "on_this_machine", lambda jobs, count: map(workers.read_everything, jobs))

    def store(*projects):
        where = [] if request.param == "cache" else ["--cache-dir=crawler"]
        assert abisolve("crawl", *projects, "-o", "symbols", *where).code == 0
        if request.param == "import":
            assert abisolve("index", "import", "symbols").code == 0
        return ["--symbol-index=symbols"] * (request.param == "index")

    return store


def wheels_fetched(index):
    return [request for request in index.log if request.path.endswith(".whl")]


def test_a_fact_of_another_version_is_read_again_once(stored_in, index, lock, monkeypatch):
    index.add(package("lazy", files={"lazy/libbroken.so": library("libbroken.so", uses="absent")}))
    options = stored_in("lazy")
    assert "libbroken" not in lock("lazy", *options).err
    # The next version finds that the package opens its library.
    found = CodeHints(names=frozenset({"libbroken.so"}))
    better = extract.EXTRACTORS[CodeHints]._replace(extract=lambda contents: found, version=99)
    monkeypatch.setitem(extract.EXTRACTORS, CodeHints, better)
    new_release(monkeypatch)
    assert "libbroken" in lock("lazy", *options).err
    monkeypatch.setattr(verdict_cache, "_analysis_digest", lambda: "of yet other code")
    index.log.clear()
    assert "libbroken" in lock("lazy", *options).err
    assert not wheels_fetched(index)


def test_an_object_of_another_readers_version_is_read_again(stored_in, index, lock, monkeypatch):
    index.add(core("1.0", "core_a"), addon("1.0", "core_b"))
    options = stored_in("core", "addon")
    assert lock("addon", *options).code == 1
    read = shared_object.read_object
    monkeypatch.setattr(shared_object, "read_object", lambda image: read(image)._replace(imports=SymbolTable.of({})))
    monkeypatch.setitem(facts.READER_VERSIONS, "elf", 99)
    new_release(monkeypatch)
    assert lock("addon", *options).code == 0


def test_stale_facts_stand_in_offline_and_leave_no_verdict(stored_in, index, lock, monkeypatch):
    index.add(core("1.0", "core_a"), core("2.0", "core_b"), addon("1.0", "core_a"))
    options = stored_in("core", "addon")
    assert lock("addon", *options).pins["core"] == "1.0"
    for kind, extractor in list(extract.EXTRACTORS.items()):
        monkeypatch.setitem(extract.EXTRACTORS, kind, extractor._replace(version=99))
    monkeypatch.setitem(facts.READER_VERSIONS, "elf", 99)
    new_release(monkeypatch)
    Path("requirements.txt").unlink()
    assert lock("addon", "--offline", *options).pins["core"] == "1.0"
    index.log.clear()
    assert lock("addon", *options).pins["core"] == "1.0"
    assert wheels_fetched(index)


def test_a_crawl_reads_a_file_again_for_a_new_version(abisolve, index, monkeypatch):
    index.add(core("1.0", "core_a"))
    assert [abisolve("crawl", "core", "--json").json["read"] for _ in range(2)] == [1, 0]
    monkeypatch.setitem(extract.EXTRACTORS, CodeHints, extract.EXTRACTORS[CodeHints]._replace(version=99))
    assert abisolve("crawl", "core", "--json").json["read"] == 1
