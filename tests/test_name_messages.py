"""What the commands say of Python names: `which`, `matrix`, `check --against`, refusals, summaries and notes."""

from pathlib import Path

import pytest

from kit.environments import Environment
from kit.native import library
from kit.wheels import sdist, wheel

QUOTE = "def quote(): pass\n"


def tool(version, urls=QUOTE, **more):
    return wheel("tool", version, {"tool/__init__.py": "class Tool: pass\n", "tool/urls.py": urls}, **more)


def app(version="1.0", code="from tool.urls import quote\n", requires=("tool",), **modules):
    files = {f"app/{name}.py": text for name, text in modules.items()}
    return wheel("app", version, {"app/__init__.py": code, **files}, requires)


@pytest.fixture
def tools(index):
    """`quote` comes in 2.0 and goes in 4.0."""
    index.add(tool("1.0", ""), tool("2.0"), tool("3.1"), tool("4.0", ""), tool("5.0", ""))
    index.add(sdist("tool", "4.0"), sdist("tool", "5.0"))
    return index


@pytest.fixture
def which(abisolve):
    return lambda *words: abisolve("which", *words, "--no-symbol-index")


def test_which_gives_the_range_and_the_bound(tools, which):
    outcome = which("tool.urls.quote")
    assert outcome.out.splitlines() == ["tool.urls.quote", "  tool 2.0 to 3.1: tool/urls.py", "  require: tool>=2,<4"]
    assert outcome.err == "looked in tool, by the module's name: read 5 releases with a wheel\n"
    (found,) = which("tool.urls:quote", "--project", "tool>=2", "--json").json["providers"]
    assert (found["kind"], found["ranges"], found["requirement"]) == ("python", [["2.0", "3.1"]], "tool<4")
    outcome = which("tool.urls.other")
    assert (outcome.code, outcome.out, outcome.err.splitlines()[-1]) == (1, "", "none of them has tool.urls.other")


def test_which_keeps_what_may_be_there_apart(tools, which):
    tools.add(tool("6.0", "from elsewhere import *\n"))
    assert which("tool.urls.quote").out.splitlines()[2:] == ["  may have it: tool 6.0", "  require: tool>=2,<4"]
    outcome = which("tool.Tool.method")
    assert (outcome.code, outcome.out.splitlines()[1:]) == (1, ["  may have it: tool 1.0 to 6.0"])


def test_which_finds_the_project(index, which):
    index.add(wheel("setuptools", "81.0", {"pkg_resources/__init__.py": ""}), wheel("setuptools", "82.0"))
    index.add(wheel("other-name", files={"mod.py": "x = 1"}), wheel("collections", files={"collections.py": "no = 1"}))
    outcome = which("pkg_resources")
    assert ("require: setuptools<82" in outcome.out, "the known project" in outcome.err) == (True, True)
    assert "--project" in which("mod.x").err
    assert which("mod.x", "--project=other-name").code == which("mod", "--project=other-name").code == 0
    assert which("collections.Mapping").out.splitlines()[1:] == ["  the standard library, before Python 3.10"]
    assert which("collections.no").code == 1


def test_which_reads_few_of_many_releases_and_finds_the_exact_ends(index, which):
    index.add(*(tool(f"1.{minor}", QUOTE if 17 <= minor < 92 else "") for minor in range(130)))
    found = which("tool.urls.quote", "--json").json
    assert found["providers"][0]["requirement"] == "tool>=1.17,<1.92"
    assert found["searches"][0]["read"] < 50


@pytest.mark.parametrize("options", [(), ("--offline",)])
def test_a_symbol_may_have_a_dot(index, abisolve, which, options):
    data = library("libcore.so", code='int f(void) __asm__("runtime.main"); int f(void) { return 1; }')
    abisolve("inspect", wheel("core", files={"core/libcore.so": data}).save(Path()))
    (found,) = which("runtime.main", "--json", *options).json["providers"]
    assert (found["project"], found["kind"]) == ("core", "native")


def test_the_matrix_of_pure_packages(tools, abisolve):
    tools.add(
        app("1.0"),
        app("2.0", "", extra="from tool.urls import quote", **dict.fromkeys("abcdefgh", "")),
        app("3.0", "import tool"),
    )
    rows = [line.split()[1:] for line in abisolve("matrix", "app", "tool").out.splitlines()[1:4]]
    assert rows == [["ok"] * 5, ["ok?", "ok", "ok", "ok?", "ok?"], ["no", "ok", "ok", "no", "no"]]
    cell = abisolve("matrix", "app==1.0", "tool", "--json").json["cells"][0][-1]
    assert cell["symbols"] == cell["python_names"] == ["tool.urls.quote"]


def test_the_range_that_a_pure_wheel_should_declare(tools, abisolve):
    outcome = abisolve("check", app().save(Path()), "--against=tool")
    assert (outcome.code, outcome.out.splitlines()[-1]) == (1, "declare: tool>=2.0,<3.2")
    assert "app 1.0 imports with tool 3.1, 2.0" in outcome.err


def test_a_refusal_names_both_packages_and_the_name(tools, refused):
    tools.add(app(), sdist("app", requires=["tool"]))
    assert refused(1, "app==1.0\ntool>=4").splitlines()[:-1] == [
        "error: app 1.0, which requirements.in:1 pins, does not import with any version of tool that requirements.in:2 "
        "allows",
        "  app 1.0: app/__init__.py needs tool.urls.quote, which tool 5.0 lacks",
        "    it also fails with tool 4.0",
        "hint: app 1.0 imports with tool 3.1: write tool==3.1 at requirements.in:2",
    ]


def test_a_refusal_names_the_package_that_keeps_the_provider_old(tools, refused):
    tools.add(app(), tool("1.1", ""), wheel("old", requires=["tool<2"]), wheel("old", "2.0"))
    lines = refused(1, "app==1.0\nold==1.0").splitlines()
    assert lines[0].endswith("does not import with any version of tool that the other packages allow")
    assert "  old 1.0 requires tool<2" in lines
    assert lines[-2].endswith("write old==2.0 at requirements.in:2")


def test_a_hint_changes_one_pin_where_that_is_enough(tools, refused):
    other = {"other/__init__.py": "from tool.urls import newer"}
    tools.add(tool("4.5", "newer = 1"), app(), app("2.0", "import tool"), wheel("other", "2.0"))
    tools.add(wheel("other", "1.0", other, ["tool"]))
    assert " and " not in refused(1, "app==1.0\nother==1.0").splitlines()[-2].partition("write ")[2]


def test_explain_mends_an_environment_that_lacks_a_name(tools, abisolve):
    tools.add(app())
    environment = Environment("env", app(), tool("5.0", ""))
    lines = abisolve("explain", "--python", environment.folder, environment.error("import app")).out.splitlines()
    assert lines[0] == "app 1.0: app/__init__.py needs tool.urls.quote, which tool 5.0 lacks"
    assert lines[-1].endswith("tool==3.1")


def test_the_summary_and_the_note_of_a_move(tools, lock):
    tools.add(app())
    outcome = lock("app")
    assert "  checked 0 shared objects, and the imports of 2 packages\n" in outcome.err
    assert (
        "held by app 1.0: not 5.0, where app/__init__.py needs tool.urls.quote, which tool 5.0 lacks\n" in outcome.text
    )


def test_check_and_explain_on_a_lock_that_lacks_a_name(tools, abisolve):
    tools.add(app())
    Path("pins.txt").write_text("app==1.0\ntool==5.0\n")
    outcome = abisolve("check", "pins.txt")
    assert (outcome.out.splitlines()[0], "imports fail in 1 package" in outcome.err) == (
        "app 1.0 does not import:",
        True,
    )
    assert [fault["kind"] for fault in abisolve("check", "pins.txt", "--json").json["faults"]] == ["python"]
    error = "ImportError: cannot import name 'quote' from 'tool.urls'"
    for text in (
        error,
        f'File "/env/lib/site-packages/app/__init__.py", line 1\n{error} (/env/lib/site-packages/tool/urls.py)',
    ):
        assert "needs tool.urls.quote" in abisolve("explain", "--lock", "pins.txt", text).out
    assert "it has other faults" in abisolve("explain", "--lock", "pins.txt", "app: undefined symbol: quote").out


def test_a_name_that_python_dropped(index, lock, refused):
    index.add(app("1.0", "", ()), app("2.0", "from collections import Mapping", ()))
    assert "hint: app" not in (error := refused(1, "app==2.0"))
    assert "use Python 3.9, the last that has collections.Mapping: give --python-version 3.9" in error
    assert lock("app==2.0", "--python-version=3.9", "-o", "old.txt").code == 0
    text = lock("app").text
    assert "held by the target's Python: not 2.0, where app/__init__.py needs collections.Mapping" in text
    assert lock("app").text == text


def test_many_lost_modules_take_few_lines(tools, lock, abisolve):
    tools.add(app(code="", **{f"part{number}": "from tool.urls import quote" for number in range(20)}))
    outcome = lock("app\ntool==5.0")
    (line,) = (line for line in outcome.err.splitlines() if "lost:" in line)
    assert line.endswith("; and 19 more modules")
    assert (outcome.text.count("lost: "), "and 17 more lost modules" in outcome.text) == (3, True)
    assert abisolve("check", "requirements.txt").code == 0
