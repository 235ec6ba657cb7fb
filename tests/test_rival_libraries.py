"""Two libraries of one name: the host's and a package's, or those of two conda packages. The real loader judges."""

import json
from pathlib import Path

import pytest

from kit import real
from kit.channels import SITE, VERSION, Channel, Link, conda, isolate, project
from kit.native import SUFFIX, library, module
from kit.wheels import package, wheel

HOST_LIBRARIES = ["libz.so.1", "libstdc++.so.6"]


def newer_copy(soname):
    return library(soname, "brand_new", script="FUTURE_1 { global: brand_new; };")


@pytest.fixture
def channel(index, monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path, index)
    return Channel(index)


@pytest.fixture
def solve(abisolve, channel):
    def run(specs, pip="", *options):
        section = [{"pip": pip.split()}] * bool(pip)
        Path("environment.yml").write_text(f"channels: [main]\ndependencies: {json.dumps(specs.split() + section)}")
        outcome = abisolve("lock", "--json", "-U", *options)
        assert outcome.code == 0, outcome.err
        return outcome.json["packages"]

    return run


def version_of(name, locked):
    return next(row["version"] for row in locked if row["name"] == name)


@pytest.mark.parametrize("soname", HOST_LIBRARIES)
def test_a_wheel_that_loads_the_hosts_copy_is_a_rival_of_a_bundled_one(soname, index, lock, check, tmp_path):
    copy = newer_copy(soname)
    ext = module(uses="brand_new", needs=[copy], rpath="$ORIGIN/lib")
    new, gui = package("maths", "2.0", ext, {f"maths/lib/{soname}": copy}), package("gui", ext=module(needs=[soname]))
    site = real.unpack([new, gui], tmp_path / "site")
    assert "FUTURE_1" in real.python("import gui, maths", site)
    assert real.python("import maths", site) is None
    assert check([new]).code == 0
    outcome = check([new, gui])
    assert (outcome.code, "when gui is imported first" in outcome.out) == (1, True)

    index.add(new, gui, package("maths", "1.0", module(needs=[soname])))
    locked = lock("maths\ngui")
    assert locked.pins == {"maths": "1.0", "gui": "1.0"}
    assert locked.runs("import gui, maths")


def test_the_hosts_copy_is_no_fault_where_it_has_all_that_is_needed(check, tmp_path):
    copy = library("libz.so.1", "zlibVersion brand_new")
    ext = module(uses="zlibVersion", needs=[copy], rpath="$ORIGIN/lib")
    dists = [package("maths", ext=ext, files={"maths/lib/libz.so.1": copy}), package("gui", ext=module(needs=[copy]))]
    assert real.python("import gui, maths", real.unpack(dists, tmp_path / "site")) is None
    assert check(dists, "--strict").code == 0


@pytest.mark.parametrize("soname", HOST_LIBRARIES)
def test_a_runpath_lets_the_hosts_copy_into_a_conda_environment(soname, channel, index, solve):
    copy = newer_copy(soname)
    channel.add(conda("runtime", "9.0", {f"lib/{soname}": copy}))
    ext = module(uses="brand_new", needs=[copy])
    # There are more failing versions than a solve has tries.
    channel.add(*(project("maths", f"2.{minor}", ext, depends=["runtime"]) for minor in range(30)))
    channel.add(project("maths", "1.0", module(needs=[soname]), depends=["runtime"]))
    gui = package("gui", ext=module(needs=[soname], runpath="$ORIGIN"))
    plain = package("plain", ext=module(needs=[soname]))
    index.add(gui, plain)

    assert "FUTURE_1" in channel.loads(solve("maths", "gui", "--no-abi"), [gui], "gui", "maths")
    locked = solve("maths", "gui")
    assert (version_of("maths", locked), channel.loads(locked, [gui], "gui", "maths")) == ("1.0", None)
    locked = solve("maths", "plain")
    assert (version_of("maths", locked), channel.loads(locked, [plain], "plain", "maths")) == ("2.29", None)


@pytest.mark.parametrize(
    ("code", "fails"),
    [
        ("from . import _ext\nimport arrays", True),
        ("from .core import _ext", True),
        ("import ctypes\nctypes.CDLL(__path__[0] + '/libengine.so')", True),
        ("import arrays\nfrom . import _ext", False),
        ("import wrapper\nfrom . import _ext", False),
        ("def prepare():\n    import arrays\nprepare()\nfrom . import _ext", False),
    ],
)
def test_the_hosts_copy_is_a_rival_unless_the_code_first_imports_the_other(code, fails, check, tmp_path):
    copy, files = newer_copy("libz.so.1"), {"infer/core.py": "from . import _ext\nimport arrays"}
    arrays = package("arrays", ext=module(needs=[copy], rpath="$ORIGIN/lib"), files={"arrays/lib/libz.so.1": copy})
    ext = module(uses="brand_new", needs=[copy], rpath="$ORIGIN/../arrays/lib")
    maths = package("maths", ext=ext, requires=["arrays"], before="import arrays")
    files |= {"infer/__init__.py": code, f"infer/_ext{SUFFIX}": module(needs=["libz.so.1"])}
    if "CDLL" in code:
        files = {"infer/__init__.py": code, "infer/libengine.so": library(needs=["libz.so.1"])}
    wrapper = wheel("wrapper", files={"wrapper/__init__.py": "import arrays"}, requires=["arrays"])
    dists = [arrays, maths, wrapper, wheel("infer", files=files, requires=["arrays", "wrapper"])]
    assert bool(real.python("import infer, maths", real.unpack(dists, tmp_path / "site"))) == fails
    outcome = check(dists)
    assert (outcome.code, "when infer is imported first" in outcome.out) == (int(fails), fails)


def test_a_conda_package_whose_older_library_overwrites_anothers_is_moved_up(channel, solve, abisolve):
    def database(name, version, defines):
        files = {
            f"lib/libdb.so.{version}": library("libdb.so.0", defines),
            "lib/libdb.so.0": Link(f"libdb.so.{version}"),
        }
        return conda(name, version, files)

    others = [conda(f"lib{name}", files={f"lib/lib{name}.so": library(f"lib{name}.so", name)}) for name in "uvwxyz"]
    ext = module(uses="newest", needs=["libdb.so.0", *(f"lib{name}.so" for name in "uvwxyz")])
    needs = ["libdb", "tool", *(other.record["name"] for other in others)]
    channel.add(*others, project("maps", "1.0", ext, depends=needs))
    channel.add(database("libdb", "3.0", "oldest newest"), database("libdb", "4.0", "oldest newest"))
    channel.add(*(database("tool", f"1.{minor}", "oldest") for minor in range(30)))
    channel.add(conda("tool", "3.0", depends=["libdb 3.0"]))

    def loads_in_both_orders(locked):
        return [channel.loads(order, [], "maps") is None for order in (locked, locked[::-1])]

    assert sorted(loads_in_both_orders(solve("libdb maps", "", "--no-abi"))) == [False, True]
    faults = abisolve("check", "conda-lock.yml", "--json").json["faults"]
    assert {tuple(fault["providers"]) for fault in faults} == {("conda:tool",)}
    locked = solve("libdb maps")
    assert (version_of("tool", locked), loads_in_both_orders(locked)) == ("3.0", [True, True])


def under_linked_libraries(uses="_Znwm thread_start"):
    """As oneDAL: libraries in the environment's `lib` that name neither each other nor the C++ library."""
    files = {
        "libalgo.so.1": library("libalgo.so.1", "fit", uses),
        "libthread.so.1": library("libthread.so.1", "thread_start"),
    }
    return wheel("algo", files={f"algo-1.0.data/data/lib/{name}": data for name, data in files.items()})


def test_a_module_that_a_wheels_data_puts_in_site_packages_finds_its_libraries(index, lock, tmp_path):
    ext = module(uses="fit", needs=["libalgo.so.1", "libthread.so.1", "libstdc++.so.6"], rpath="$ORIGIN/../../../")
    folder = f"learn-1.0.data/data/lib/python{VERSION}/site-packages/learn"
    files = {f"{folder}/__init__.py": "from . import _ext", f"{folder}/_ext{SUFFIX}": ext}
    index.add(under_linked_libraries(), wheel("learn", files=files, requires=["algo"]))
    outcome = lock("learn", "--strict")
    assert "all link" in outcome.err
    python = real.environment(tmp_path / "env", "requirements.txt")
    assert real.python("import learn", python.parents[1] / SITE) is None


def test_a_wheel_of_libraries_may_leave_it_to_its_users_to_bring_others(check):
    outcome = check([under_linked_libraries()])
    assert (outcome.code, "also needs libstdc++.so.6 and libthread.so.1" in outcome.out) == (0, True)
    assert check([under_linked_libraries("_Znwm nowhere")]).code == 1
