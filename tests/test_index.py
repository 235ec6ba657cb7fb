"""Published symbol indexes, `which`, and the cache."""

import json
import random
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

import pytest

from abisolve.index.simple import by_release, rows_of
from abisolve.util import zstd
from abisolve.util.grouping import grouped
from kit.native import library, module
from kit.wheels import addon, core, package, wheel

FORMAT_1 = Path(__file__).parent / "data/index-1"
MANY = " ".join(f"core_filler_{number}" for number in range(1600))


@pytest.fixture
def published(abisolve, index):
    """An index in `out` of four releases of a provider, an extension and a bystander."""
    symbols = ["core_a", "core_a core_b", "core_a", "core_a core_b core_c"]
    index.add(*(core(f"{number}.0", names) for number, names in enumerate([*symbols, "core_a"], 1)))
    index.add(addon("1.0", "core_b"), package("bystander", ext=module()))
    Path("wheels").mkdir()
    for dist in index.folders["simple"].values():
        dist.save(Path("wheels"))
        assert abisolve("inspect", index.file_url(dist) + f"#sha256={dist.sha256}", "--cache-dir=maker").code == 0
    for number in range(1, 6):  # `inspect` does not read the Python names that one package takes from another
        Path("pins.txt").write_text(f"addon==1.0\ncore=={number}.0\n")
        abisolve("check", "pins.txt", "--cache-dir=maker")
    assert abisolve("index", "export", "out", "--cache-dir=maker").code == 0
    index.log.clear()
    index.side_files = True
    return Path("out")


def hosted(server, folder):
    server.pages |= {f"/i/{p.relative_to(folder)}": p.read_bytes() for p in folder.rglob("*") if p.is_file()}
    return f"{server.root}/i"


def fetched_wheels(server):
    return [request.path for request in server.log if request.path.endswith(".whl")]


def test_an_index_gives_the_same_lock_and_no_wheel_is_read(lock, index, published):
    with_index = lock("addon", "--symbol-index", published).text
    assert "core==4.0" in with_index
    assert not fetched_wheels(index)
    assert lock("addon", "-U", "--cache-dir=fresh").text == with_index


def test_an_index_holds_the_same_facts_as_the_files(abisolve, index, published):
    for dist in index.folders["simple"].values():
        pin = f"{dist.name}=={dist.version}"
        indexed = abisolve("inspect", pin, "--json", "--symbol-index", published).json
        assert indexed == abisolve("inspect", f"wheels/{dist.filename}", "--json", "--cache-dir=fresh").json
    assert not fetched_wheels(index)


def test_an_index_holds_no_url_and_serves_a_mirror(lock, servers, index, published):
    for row in json.loads((published / "index.json").read_text())["projects"].values():
        assert b"127.0.0.1" not in zstd.decompress((published / f"shards/{row['shard']}.bin").read_bytes())
    mirror = servers()
    mirror.side_files = True
    mirror.add(*index.folders["simple"].values())
    assert lock("addon", "-i", mirror.url, "--symbol-index", published).pins["core"] == "4.0"
    assert not fetched_wheels(mirror)


def test_a_file_that_the_index_lacks_is_read_on_demand(lock, index, published):
    index.add(core("6.0", "core_b"))
    assert lock("addon", "--symbol-index", published).pins["core"] == "6.0"
    assert {re.search(r"core-(\d)", path)[1] for path in fetched_wheels(index)} == {"6"}


def test_only_the_shards_of_a_solve_are_fetched_and_only_once(lock, servers, published):
    host = servers()
    option = f"--symbol-index={hosted(host, published)}"
    assert lock("addon", option).pins["core"] == "4.0"
    asked = [request.path for request in host.log]
    bystander = json.loads((published / "index.json").read_text())["projects"]["bystander"]["shard"]
    assert len(asked) == len(set(asked)) == 5
    assert not any(bystander in path for path in asked)
    host.log.clear()
    assert lock("addon", option, "-U", "--offline").code == lock("addon", option, "-U").code == 0
    assert [request.path for request in host.log] == ["/i/index.json"]


def test_a_shard_that_was_changed_is_refused(lock, servers, published):
    host = servers()
    url = hosted(host, published)
    sound = dict(host.pages)
    host.pages |= {path: data[:-1] + b"!" for path, data in sound.items() if "shards" in path}
    outcome = lock("addon", "--symbol-index", url)
    assert (outcome.code, "does not match its digest" in outcome.err) == (3, True)
    host.pages = sound
    assert lock("addon", "--symbol-index", url).code == 0


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (None, "it has no index.json"),
        ("<html>", "not a valid symbol index"),
        ('{"format": 2}', "upgrade abisolve"),
        ('{"format": 1, "projects": {"addon": {"shard": "../../x", "files": 1, "bytes": 1}}}', "not a sha256"),
    ],
)
def test_a_bad_index(lock, index, manifest, message):
    index.add(wheel("addon"))
    Path("bad").mkdir()
    if manifest:
        Path("bad/index.json").write_text(manifest)
    outcome = lock("addon", "--symbol-index=bad")
    assert (outcome.code, message in outcome.err) == (2, True), outcome.err


def test_symbol_sets_are_shared_between_files(abisolve, index):
    index.add(*(core(f"{number}.0", f"{MANY} core_{number // 2}") for number in range(6)))
    abisolve("crawl", "core==0", "-o", "one")
    abisolve("crawl", "core", "-o", "six")
    one, six = (max(path.stat().st_size for path in Path(name).glob("shards/*")) for name in ("one", "six"))
    assert six < 1.5 * one


def test_merge_and_import(abisolve, lock, index, published):
    for name in ("core", "addon", "bystander"):
        abisolve("index", "export", name, name, "--cache-dir=maker")
    assert abisolve("index", "merge", "core", "addon", "bystander", "core", "-o", "joined").code == 0
    assert Path("joined/index.json").read_bytes() == (published / "index.json").read_bytes()
    assert abisolve("index", "merge", "core", "addon", "-o", "core").code == 0
    assert "imported 6 wheels" in abisolve("index", "import", "core").err
    assert lock("addon").pins["core"] == "4.0"
    assert not fetched_wheels(index)


def test_old_nightlies_are_pruned(abisolve, index):
    index.add(*(core(f"1.dev{date.today() - timedelta(days=age):%Y%m%d}", "core_a") for age in (1, 20, 70)))
    abisolve("crawl", "core", "--pre", "-o", "out")
    assert "wrote 1 wheel" in abisolve("index", "merge", "out", "-o", "out", "--nightly-days=10").err
    assert abisolve("cache", "prune").code == 0
    assert abisolve("cache", "info", "--json").json["wheels"] == 2


def test_an_index_of_format_1_still_opens(abisolve):
    found = abisolve("which", "core_b", "--json", "--symbol-index", FORMAT_1).json["providers"]
    assert [(item["project"], item["ranges"]) for item in found] == [("core", [["2.0", "2.0"], ["4.0", "4.0"]])]
    assert "imported 7 wheels" in abisolve("index", "import", FORMAT_1).err


def test_which_gives_ranges(abisolve, published):
    def which(query):
        return abisolve("which", query, "--symbol-index", published, "--project=core")

    assert which("core_a").out == "core_a\n  core 1.0 to 5.0: core/lib/libcore.so\n"
    assert "core 2.0, 4.0:" in which("core_b").out
    assert "core 1.0 to 5.0" in which("libcore.so").out
    assert [which(query).code for query in ("core_", "libabsent.so.1", "()")] == [1, 1, 2]


@pytest.mark.parametrize("query", ["_ZN2at3addEii", "at::add", "at::add(int, int)", " at::add(int,int) "])
def test_which_takes_mangled_and_demangled_names_and_tells_builds_apart(abisolve, index, query):
    for version, code in (("1+cpu", "int add(int, int)"), ("1+cu126", "int adder()"), ("2+cpu", "int add(int, int)")):
        files = {"fw/libfw.so": library(code=f"namespace at {{ {code} {{ return 0; }} }}", language="c++")}
        index.add(wheel("fw", version, files))
        abisolve("inspect", f"fw=={version}")
    out = abisolve("which", query, "--no-symbol-index").out
    assert out == "at::add(int, int)\n  _ZN2at3addEii\n  fw 1 to 2 (+cpu): fw/libfw.so\n"


def test_the_cache_is_described_pruned_and_emptied(abisolve, lock, index, published, monkeypatch):
    monkeypatch.setenv("ABISOLVE_NO_READ_AHEAD", "1")

    def wheels():
        return abisolve("cache", "info", "--json").json["wheels"]

    lock("addon")
    assert wheels() == 3
    assert (abisolve("cache", "prune").code, wheels()) == (0, 3)
    with closing(sqlite3.connect(next(Path("cache").glob("*.sqlite")))) as connection, connection:
        connection.execute("UPDATE uses SET day = day - 100")
    lock("core==4.0")
    assert (abisolve("cache", "prune").code, wheels()) == (0, 1)
    assert (abisolve("cache", "clean").code, wheels()) == (0, 0)
    assert lock("addon").pins["core"] == "4.0"


def test_several_processes_share_a_cache(published):
    shutil.rmtree("cache", ignore_errors=True)
    Path("requirements.in").write_text("addon\n")
    commands = [["lock", "-o", "-"]] * 3 + [["cache", "clean"]]
    children = [subprocess.Popen([sys.executable, "-m", "abisolve", *c], stdout=subprocess.PIPE) for c in commands]
    locks = [child.communicate()[0] for child in children][:3]
    assert [child.returncode for child in children] == [0] * 4
    assert len(set(locks)) == 1
    assert b"core==4.0" in locks[0]


@pytest.mark.parametrize("seed", range(5))
def test_a_page_is_sorted_into_releases_as_each_link_alone_would_be(seed):
    chance = random.Random(seed)
    starts = ["a-1.0", "a-1.0.1", "A-1.0", "a-1.0%2Bcpu", "a%2D1.0", "a-1.0-b", "a", " a-1.0"]
    ends = ["-py3-none-any.whl", ".whl", "-1.tar.gz", "-x.whl#sha256=0", "-x.whl?to=/a-1.0-y.whl", "-x.whl/", "-x.zip"]
    rows = [(f"/files/{chance.choice(starts)}{chance.choice(ends)}",) for _ in range(400)]
    expected = grouped((next(iter(by_release([row]))), row) for row in rows)
    assert {release: rows_of(packed) for release, packed in by_release(rows).items()} == expected
