"""An absent Python name is a constraint of the search. A real import judges pip's lock, and ours."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pytest

from abisolve.solve.linking.linker import Linker
from kit import real
from kit.native import SUFFIX, library
from kit.wheels import sdist, wheel

OLD, NEW = "from lib import old\n", "from lib import new\n"
FILLER = "".join(f"value_{number} = {number}\n" for number in range(20_000))


def dist(name, version, files="", requires=(), *, script=None, **more):
    """A wheel from the code of its `__init__.py`, or from files. Release N is from January of the year 2000 + N."""
    files = {"__init__.py": files} if isinstance(files, str) else {"__init__.py": ""} | files
    files = {path[1:] if path[0] == "/" else f"{name}/{path}": text for path, text in files.items() if text is not None}
    if script:
        files[f"{name}-{version}.dist-info/entry_points.txt"] = f"[console_scripts]\nrun = {script}\n"
    day = 2 if requires else 1
    return wheel(name, str(version), files, requires, upload_time=f"{2000 + version}-01-0{day}T00:00:00Z", **more)


def app(files, version=2, requires=("lib",), **more):
    return dist("app", version, files, requires, **more)


def libs(before="old = 1", after="new = 1", name="lib"):
    """Releases 1 and 2 have one code, and 3 and 4 another."""
    return [dist(name, version, before if version < 3 else after) for version in (1, 2, 3, 4)]


class Case(NamedTuple):
    dists: list
    moves: str = ""  # how our lock differs from pip's. `name=` leaves a project out
    request: str = "app"
    smoke: str = "import app"


def asks(names):
    """The end of a module that gives these names only when it is asked."""
    test = f"    if name in {names!r}:\n        return 1\n"
    return f"def __getattr__(name):\n{test}    raise AttributeError(name)\n"


def lazy(*names):
    """The files of a package that imports each name from a table on first use."""
    table = f"import importlib\n_TABLE = {dict.fromkeys(names, '.impl')!r}\ndef __getattr__(name):\n"
    table += "    if name not in _TABLE:\n        raise AttributeError(name)\n"
    table += "    return getattr(importlib.import_module(_TABLE[name], __name__), name)\n"
    return {"__init__.py": table, "impl.py": "".join(f"{name} = 1\n" for name in names)}


def starred(code):
    return {"__init__.py": "from .impl import *", "impl.py": code}


def namespaced(name, version, module, code="", requires=()):
    return dist(name, version, {"__init__.py": None, f"/space/{module}/__init__.py": code}, requires)


SETUPTOOLS = [
    dist("setuptools", version, {"/pkg_resources/__init__.py": "" if version < 3 else None}) for version in (1, 2, 3)
]
BY_PATTERN = "def __getattr__(name):\n    if name.startswith('o'):\n        return 1\n    raise AttributeError(name)"
CLI = {"_cli.py": f"{OLD}def main(): pass"}
MAIN = {"__init__.py": "from . import a, b", "a.py": "", "b.py": ""}
MOVES = {
    "the provider goes back": Case([*libs(), app(OLD)], "lib=2"),
    "a module has gone": Case([*libs({"sub.py": ""}), app("import lib.sub")], "lib=2"),
    "a module has left a project of another name": Case([*libs({"/other.py": ""}), app("import other")], "lib=2"),
    "an attribute has gone": Case([*libs(), app("import lib\nclass A:\n    x = lib.old")], "lib=2"),
    "the provider goes back, and not its user": Case([*libs(), app("", 1), app(OLD)], "lib=2"),
    "the user goes back": Case([*libs(), app(OLD, 1), app(NEW, 3)], "app=1", "app\nlib<3"),
    "the provider goes up": Case(
        [*libs(), app(NEW, 3), dist("other", 1, "", ["lib"]), dist("other", 2, "", ["lib<3"])],
        "lib=4 other=1",
        "app\nother",
    ),
    "two names leave one release": Case(
        [*libs(), dist("lib", 5), dist("lib", 3, "old = new = 1"), app(OLD + NEW, 3)], "lib=3"
    ),
    "a second fault behind the first": Case(
        [*libs(), *libs(name="base"), app(f"{OLD}from base import old", requires=["lib", "base"])], "lib=2 base=2"
    ),
    "both ways of a try are absent": Case(
        [*libs(), app(f"try:\n    from lib.sub import old\nexcept ImportError:\n    {OLD}")], "lib=2"
    ),
    "the first way of a try comes back": Case(
        [*libs(), app(f"try:\n    {OLD}except ImportError:\n    from lib import never")], "lib=2"
    ),
    "a dependency's main import": Case(
        [*libs(), app("import mid", requires=["mid"]), dist("mid", 2, OLD, ["lib"])], "lib=2"
    ),
    "a dependency that is not imported": Case(
        [*libs(), app("", requires=["mid"]), dist("mid", 2, OLD, ["lib"])], "lib=2", smoke="import mid"
    ),
    "a module that only another package imports": Case(
        [*libs(), app("import mid._impl", requires=["mid"]), dist("mid", 2, {"_impl.py": OLD}, ["lib"])], "lib=2"
    ),
    "a console script": Case([*libs(), app(CLI, script="app._cli:main")], "lib=2", smoke="import app._cli"),
    "a public module": Case([*libs(), app({"api.py": OLD})], "lib=2", smoke="import app.api"),
    "a module of a chosen extra": Case(
        [*libs(), app({"plot.py": OLD}, requires=["lib; extra == 'plot'"], headers=["Provides-Extra: plot"])],
        "lib=2",
        "app[plot]",
        "import app.plot",
    ),
    "pkg_resources is added": Case([*SETUPTOOLS, app("import pkg_resources", requires=())], "setuptools=2"),
    "pkg_resources is kept": Case([*SETUPTOOLS, app("import pkg_resources", requires=["setuptools"])], "setuptools=2"),
    "a namespace package": Case(
        [
            *(namespaced("lib", n, "lib", "old = 1" * (n < 3)) for n in (2, 3)),
            namespaced("app", 2, "app", "from space.lib import old", ["lib"]),
        ],
        "lib=2",
        smoke="import space.app",
    ),
    "beside an sdist": Case([*libs(), sdist("other", "1"), app(OLD, requires=["lib", "other"])], "lib=2"),
    "to a wheel, and not to an sdist": Case(
        [*libs(), app("", 1), sdist("app", "2", ["lib"]), app(OLD, 3)], "app=1", "app\nlib>2"
    ),
}
OPEN_MODULES = {
    "__getattr__": ("old = 1\n" + asks(("other", "more")), asks(("other", "more"))),
    "a lazy table": (lazy("old", "new"), lazy("new")),
    "a star": (starred("old = 1"), starred("new = 1")),
    "a star with __all__": (starred("old = new = 1"), starred("__all__ = ['new']\nold = new = 1")),
}
MOVES |= {title: Case([*libs(*codes), app(OLD)], "lib=2") for title, codes in OPEN_MODULES.items()}
STAYS = {
    "a name that is still given on request": Case([*libs(after=asks(("old", "more"))), app(OLD)]),
    "a name that has moved into a lazy table": Case([*libs(after=lazy("old")), app(OLD)]),
    "a name that has moved behind a star": Case([*libs(after=starred("old = 1")), app(OLD)]),
    "a name that no release shows": Case([*libs(BY_PATTERN, BY_PATTERN), app(OLD)]),
    "a name that is now made in a loop": Case([*libs(after="for x in 'lm':\n    globals()[f'o{x}d'] = 1"), app(OLD)]),
    "a name that the user sets": Case([*libs(), app(f"import lib\nlib.old = 1\n{OLD}")]),
    "a name that another package sets": Case(
        [*libs(), dist("shim", 2, "import lib\nlib.old = 1", ["lib"]), app(f"import shim\n{OLD}", requires=["shim"])]
    ),
    "a guard": Case([*libs(), app(f"try:\n    {OLD}except ImportError:\n    {NEW}")]),
    "a function": Case([*libs(), app(f"def later():\n    {OLD}")]),
    "a private module": Case([*libs(), app({"_old.py": OLD, "tests/test_old.py": OLD})]),
    "a dependency's public module": Case(
        [*libs(), app("import mid", requires=["mid"]), dist("mid", 2, {"api.py": OLD}, ["lib"])]
    ),
    "a script for an extra": Case([*libs(), app(CLI, script="app._cli:main [cli]")]),
    "a module for a package that is not locked": Case([*libs(), app({"plot.py": f"import painter\n{OLD}"})]),
    "a module for an extra": Case(
        [*libs(), app({"plot.py": OLD}, requires=["lib; extra == 'plot'"], headers=["Provides-Extra: plot"])],
        request="app\nlib",
    ),
    "a script that needs an extra": Case(
        [dist("click", 1), app({"cli.py": "import click"}, requires=["click; extra == 'cli'"], script="app.cli:main")]
    ),
    "a side module, for which its package does not go back": Case(
        [*libs(), app({"side.py": ""} | MAIN, 1), app({"side.py": OLD} | MAIN)],
        request="app\nlib>2",
    ),
    "a public module that never worked": Case([*libs(), app({"side.py": OLD}, 4)]),
    "a vendored copy": Case(
        [
            dist("six", 1),
            app(
                {
                    "__init__.py": "from . import _path\nimport six",
                    "_path.py": "import os, sys\nsys.path.append(os.path.dirname(__file__) + '/_vendor')",
                    "_vendor/six.py": "",
                },
                requires=(),
            ),
        ]
    ),
    "a namespace that two packages share": Case(
        [
            namespaced("lib", 1, "lib"),
            namespaced("more", 1, "more"),
            app("from space import lib, more", requires=["lib", "more"]),
        ]
    ),
}


def undated(case):
    return case._replace(dists=[replace(each, page={}) for each in case.dists])


def ours_and_pips(index, lock, case, *options):
    """Our lock, and the error of the smoke test with it and with pip's."""
    index.add(*case.dists)
    pips = lock(case.request, "--no-abi").pins
    outcome = lock(case.request, "--upgrade", *options)
    assert outcome.pins == pips | dict(move.split("=") for move in case.moves.split())

    def error(pins, folder):
        wheels = [d for name, d in index.folders["simple"].items() if name.endswith(".whl")]
        return real.python(case.smoke, real.unpack([d for d in wheels if pins.get(d.name) == d.version], Path(folder)))

    return outcome, error(outcome.pins, "ours"), case.moves and error(pips, "pips")


@pytest.mark.parametrize("case", MOVES.values(), ids=MOVES)
def test_a_pin_moves_where_pips_lock_does_not_import(index, lock, case):
    _, ours, pips = ours_and_pips(index, lock, case)
    assert ours is None
    assert re.match("(Import|ModuleNotFound|Attribute)Error", pips)


@pytest.mark.parametrize("case", STAYS.values(), ids=STAYS)
def test_nothing_moves_where_pips_lock_imports(index, lock, case):
    assert ours_and_pips(index, lock, case)[1] is None


@pytest.mark.parametrize(
    "title", [*OPEN_MODULES, "a name that no release shows", "a name that is still given on request"]
)
def test_an_index_without_dates_gives_the_same_lock(index, lock, title):
    assert ours_and_pips(index, lock, undated((MOVES | STAYS)[title]))[1] is None


EXTENSION = """
static struct { long count; void *a[4]; char *name, *doc; long size; void *b[5]; } made = {1, {0}, "_ext", 0, -1};
extern void *PyModule_Create2(void *, int);
extern int PyModule_AddIntConstant(void *, char *, long);
void *PyInit__ext(void) { void *it = PyModule_Create2(&made, 3); PyModule_AddIntConstant(it, NAME, 1); return it; }
"""
AT_RUN_TIME = '({ static char name[] = "Vanished"; name[0] += 32; name; })'


def extension(version, name):
    """A release that takes one name from a compiled module, with a star. `name` is an expression in C."""
    files = {"__init__.py": "from ._ext import *", f"_ext{SUFFIX}": library(code=EXTENSION.replace("NAME", name))}
    return dist("lib", version, files)


@pytest.mark.parametrize("is_dated", [True, False])
@pytest.mark.parametrize(
    ("before", "after", "moves"),
    [('"vanished"', '"another"', "lib=2"), ('"vanished"', '"vanished"', ""), (AT_RUN_TIME, AT_RUN_TIME, "")],
)
def test_a_compiled_module_is_compared_with_another_release(index, lock, before, after, moves, is_dated):
    case = Case([extension(2, before), extension(3, after), app("from lib import vanished")], moves)
    _, ours, pips = ours_and_pips(index, lock, case if is_dated else undated(case))
    assert (ours, bool(pips)) == (None, bool(moves))


@pytest.fixture
def broken(index):
    index.add(*libs(), app(OLD))
    return index


def test_a_move_has_a_note_and_installs(broken, lock, abisolve):
    outcome = lock("app", "--json")
    assert re.search(r"held by app 2: not 4, where app/__init__.py needs lib.old", outcome.text)
    moved = [(each["name"], each["moved_from"], len(each["notes"])) for each in outcome.json["packages"]]
    assert moved == [("app", None, 0), ("lib", "4", 1)]
    assert outcome.runs("import app")
    assert abisolve("check", "requirements.txt", "--strict").code == 0


def test_many_releases_are_only_probed(index, lock, monkeypatch):
    index.add(*(dist("lib", n, "old = 1" * (n in (2, 3))) for n in range(1, 41)), app(OLD))
    judged_in_full, pair = [], Linker.pair
    monkeypatch.setattr(Linker, "pair", lambda *given: judged_in_full.append(str(given[2])) or pair(*given))
    assert lock("app").pins == {"app": "2", "lib": "3"}
    assert set(judged_in_full) <= {"lib 3"}


def test_an_import_with_a_fallback_that_works_opens_no_other_release(index, lock):
    *others, newest = libs("old = 1\n" + asks(("a", "b")), "new = 1\n" + asks(("a", "b")))
    index.add(
        *others, newest, app("".join(f"try:\n    {a}except ImportError:\n    {b}" for a, b in [(OLD, NEW), (NEW, OLD)]))
    )
    assert (lock("app").pins["lib"], sum(map(index.sent, others))) == ("4", 0)


def test_a_refusal_has_a_hint_that_works_and_can_be_overruled(broken, lock, refused):
    assert "write lib==2 at requirements.in:2" in refused(1, "app\nlib>2")
    outcome = lock("app\nlib>2", "--allow-unlinked", "app")
    assert (outcome.pins["lib"], "lib.old" in outcome.text) == ("4", True)


def test_check_gives_the_fault_as_json(broken, abisolve):
    Path("pins.txt").write_text("app==2\nlib==4\n")
    outcome = abisolve("check", "pins.txt", "--json")
    [fault] = outcome.json["faults"]
    assert (outcome.code, fault["distribution"], fault["path"]) == (1, "app", "app/__init__.py")
    assert (fault["status"], fault["providers"], fault["symbols"]) == ("error", ["lib"], ["lib.old"])


def test_no_package_goes_back_to_a_release_with_hardly_any_code(index, refused):
    index.add(*libs(), app("", 1), app({"__init__.py": OLD, "_data.py": FILLER}))
    assert "write lib==2" in refused(1, "app\nlib>2")


def test_a_side_module_that_is_lost_is_noted_and_fails_a_strict_lock(index, lock):
    case = STAYS["a side module, for which its package does not go back"]
    index.add(*case.dists)
    assert "lost: app/side.py" in lock(case.request).text
    assert lock(case.request, "--strict").code == 1


def test_the_module_through_which_a_package_is_used_is_not_given_up(index, lock, refused):
    files = {"api.py": "from . import _a, _b, _c", "_a.py": "", "_b.py": ""}
    index.add(*libs(), app(files | {"_c.py": ""}, 1), app(files | {"_c.py": OLD}))
    assert "write lib==2" in refused(1, "app==2\nlib>2")
    assert lock("app\nlib>2").pins == {"app": "1", "lib": "4"}


def test_a_module_that_no_known_project_has_is_only_warned_of(index, lock):
    index.add(app("import painter", requires=()), dist("painter", 1))
    outcome = lock("app")
    assert outcome.pins == {"app": "2"}
    assert "imports painter" in outcome.err


def test_an_sdist_may_have_any_module(index, lock):
    index.add(sdist("lib", "3"), *libs()[:2], app(f"import painter\n{OLD}"))
    outcome = lock("app")
    assert (outcome.pins, "painter" in outcome.err) == ({"app": "2", "lib": "3"}, False)


def test_a_name_in_a_function_is_one_warning_whose_bound_works(index, lock):
    code = "import lib\ndef later():\n    return lib.old\ndef again():\n    from lib import older"
    index.add(*libs("old = older = 1"), app(code), dist("outer", 2, "import app", ["app"]))
    outcome = lock("app")
    [bound] = re.findall(r"add (lib\S+)", outcome.err)
    assert (outcome.pins["lib"], bound) == ("4", "lib<3")
    assert "lib.old" not in lock("outer").err
    assert lock(f"app\n{bound}").runs("import app; app.later(); app.again()")


def test_a_dependency_with_no_code_is_a_warning(index, lock):
    index.add(dist("lib", 1, {"__init__.py": None}), app("try:\n    import lib\nexcept ImportError:\n    pass"))
    outcome = lock("app")
    assert (outcome.pins["lib"], outcome.err.count("lib 1 has no code")) == ("1", 1)


def test_an_earlier_lock_keeps_the_pins_that_import(broken, lock):
    broken.add(dist("other", 1), dist("other", 2))
    for earlier, now in (("1", "1"), ("4", "2")):
        Path("requirements.txt").write_text(f"app==2\nlib=={earlier}\nother==1\n")
        assert lock("app\nother").pins == {"app": "2", "lib": now, "other": "1"}


def test_offline_repeats_a_verdict_that_compared_releases(index, lock):
    index.add(*MOVES["__getattr__"].dists)
    pins = lock("app").pins
    index.log.clear()
    assert (lock("app", "--offline", "--upgrade").pins, index.log) == (pins, [])


def test_nothing_is_run(index, lock, tmp_path):
    mark = f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    index.add(*libs(mark + "old = 1", mark + asks(("a", "b"))), app(mark + OLD))
    assert (lock("app").pins["lib"], (tmp_path / "ran").exists()) == ("2", False)


DISTUTILS = dist("setuptools", 1, {"_distutils/__init__.py": "", "_distutils/version.py": "LooseVersion = 1"})
ON_3_12 = {
    "distutils": ([DISTUTILS, app("from distutils.version import LooseVersion", requires=())], "app=2 setuptools=1"),
    "imp": ([app("", 1, ()), app("import imp", requires=())], "app=1"),
    "a fallback that no package has": (
        [app("", 1, ()), app("try:\n    import imp\nexcept ImportError:\n    import pyimp", requires=())],
        "app=1",
    ),
    "a dropped name": ([app("", 1, ()), app("import pkgutil\npkgutil.ImpImporter", requires=())], "app=1"),
    "a backport": (
        [app("", 1, ()), app("import imp", requires=["back"]), dist("back", 1, {"/imp.py": ""})],
        "app=2 back=1",
    ),
}


@pytest.mark.parametrize(("dists", "pins"), ON_3_12.values(), ids=ON_3_12)
def test_what_python_has_dropped(index, lock, dists, pins):
    index.add(*dists)
    assert lock("app", "--python-version=3.12").pins == dict(pin.split("=") for pin in pins.split())
    before = lock("app", "--python-version=3.11", "--upgrade").pins
    assert (before["app"], "setuptools" in before) == ("2", False)


def test_one_lock_for_several_targets_meets_the_needs_of_each(index, lock):
    index.add(*libs(), app(f"import sys\nif sys.version_info < (3, 12):\n    {OLD}"))
    assert lock("app", "--python-version=3.12").pins["lib"] == "4"
    assert lock("app", "--python-versions=3.11,3.12").pins["lib"] == "2"
    index.add(app(f"import sys\nif sys.platform == 'win32':\n    {OLD}else:\n    {NEW}", 3))
    text = lock("app==3", "--platforms=linux,windows", "--upgrade").text
    assert dict(re.findall(r"lib==(\d) ; (.*?) \\", text)) == {
        "2": "sys_platform == 'win32'",
        "4": "sys_platform != 'win32'",
    }


def test_a_later_stub_is_no_evidence_against_a_name_that_is_made_out_of_sight(index, lock):
    code = "globals().update({word + '_r': 1 for word in 'old new'.split()})"
    stubs = {1: "", 2: "old_r: int"}
    libraries = [dist("lib", version, {"__init__.py": code, "__init__.pyi": stub}) for version, stub in stubs.items()]
    index.add(*libraries, app("from lib import old_r"))
    assert lock("app\nlib==1").runs("import app")


def test_no_warning_for_a_name_that_other_code_of_its_package_sets(index, lock):
    planted = {
        "__init__.py": "from . import a",
        "a.py": "def plant(m):\n    setattr(m, 'old', 1)\nplant(__import__('lib'))",
    }
    index.add(*libs(after=planted), app("import lib\ndef later():\n    return lib.old"))
    outcome = lock("app")
    assert outcome.runs("import app; app.later()")
    assert "lib.old" not in outcome.err
