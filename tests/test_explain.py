"""explain, from a piped traceback to a command, with no options."""

import io
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from abisolve.files.inputs.tracebacks import plain_text, read_traceback, sites_in
from kit.environments import Environment
from kit.native import library, module
from kit.wheels import package, sdist, wheel

SITE = "/srv/my app/env/lib/python3.11/site-packages"
ERROR = "ImportError: cannot import name 'quote' from 'tool.urls'"
PLAIN = f"""Traceback (most recent call last):
  File "main.py", line 1, in <module>
  File "{SITE}/app/__init__.py", line 7, in <module>
    from tool.urls import quote
{ERROR}"""
FORMS = {
    "plain": PLAIN,
    "log": "".join(f"2026-01-01T10:00:00Z #12 web_1 | \x1b[31m{line}\x1b[0m\r\n" for line in PLAIN.splitlines()),
    "windows": PLAIN.replace(f"{SITE}/app/", "C:\\Users\\A B\\env\\Lib\\site-packages\\app\\"),
    "after another": f'Traceback (most recent call last):\n  File "{SITE}/x.py", line 1, in f\nKeyError: 1\n{PLAIN}',
    "chained": f"{PLAIN}\n\nThe above exception was the direct cause of the following exception:\n\n"
    'Traceback (most recent call last):\n  File "main.py", line 3, in <module>\nRuntimeError: see above',
    "ipython": f"ImportError   Traceback (most recent call last)\nCell In[1], line 1\n----> 1 import app\n\n"
    f"File {SITE}/app/__init__.py:7\n----> 7 from tool.urls import quote\n\n{ERROR}",
    "old ipython": "<ipython-input-1-ab12> in <module>\n"
    f"~/e/lib/python3.7/site-packages/app/__init__.py in <module>\n{ERROR}",
    "pytest": "test_a.py:1: in <module>\n"
    f".venv/lib/python3.11/site-packages/app/__init__.py:7: in <module>\nE   {ERROR}",
    "rich": "╭── Traceback (most recent call last) ──╮\n│ /srv/env/lib/python3.11/site-packages/a │\n"
    "│ pp/__init__.py:7 in <module>            │\n│ ❱ 7 from tool.urls import quote         │\n╰───╯\n"
    "ImportError: cannot import name 'quote' \nfrom 'tool.urls'",
}


@pytest.mark.parametrize("form", FORMS)
def test_a_traceback_as_it_is_pasted(form):
    text = plain_text(FORMS[form])
    frames, lacks = read_traceback(text)
    assert [(frame.in_site, frame.function) for frame in frames if frame.site] == [("app/__init__.py", "<module>")]
    assert ([lack.dotted for lack in lacks], sites_in(text)[0]) == (["tool.urls.quote"], frames[-1].site)


def tool(version, code):
    return wheel("tool", version, {"tool/__init__.py": code})


def app(version, code, requires=("tool",)):
    return wheel("app", version, {"app/__init__.py": code}, requires)


@pytest.fixture
def explain(abisolve, index, monkeypatch):
    """Install some wheels, run a line that fails, and pipe its error. Return the lines that are printed."""

    def run(line, *dists, folder=".venv"):
        index.add(*dists)
        run.environment = Environment(folder, *dists)
        words = [line] if line.endswith(".py") else ["-c", line]
        error = subprocess.run([run.environment.python, "-B", *words], capture_output=True).stderr
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(error)))
        return abisolve("explain", "--no-symbol-index").out.splitlines()

    return run


OLD = "def area(): pass\nclass Base:\n    def grow(self): pass\n"
OLD += "class Box(Base):\n    def __init__(self, side=1):\n        pass\n"
NEW = "class Base:\n    pass\nclass Box(Base):\n    def __init__(self):\n        pass\n"
HOOK = NEW + "def __getattr__(name):\n    raise AttributeError(f'`tl.{name}` was removed')\n"


@pytest.mark.parametrize(
    ("line", "code", "new", "cause"),
    [
        ("import app", "from tool import area", NEW, "app 1.0: app/__init__.py needs tool.area"),
        ("import app; app.f()", "import tool\ndef f(): tool.area()", NEW, "app 1.0: app/__init__.py needs tool.area"),
        ("import tool; tool.area", "", HOOK, "your code needs tool.area"),
        ("import tool; tool.Box().grow()", "", NEW, "your code needs Box.grow"),
        ("import app", "import tool\ntool.Box(side=2)", NEW, "app 1.0: app/__init__.py needs Box.__init__(side=)"),
    ],
    ids=["import", "function", "own words", "member", "parameter"],
)
def test_the_provider_moves_and_the_called_package_stays(explain, index, line, code, new, cause):
    index.add(tool("1.0", OLD), tool("1.1", OLD), tool("2.0", new), app("2.0", ""))
    said = explain(line, app("1.0", code), tool("3.0", new))
    assert (said[0], said[1].startswith("to mend it: ")) == (f"{cause}, which tool 3.0 lacks", True)
    assert said[1].endswith(f"{explain.environment.python} install tool==1.1")


def test_the_called_package_stays_though_two_others_must_move(explain, index):
    index.add(wheel("tool", "1.0", {"tool/__init__.py": OLD}, ["base<2"]), wheel("base", "1.0"), app("2.0", ""))
    dists = app("1.0", "from tool import area", ["tool", "base"]), tool("2.0", NEW), wheel("base", "2.0")
    command = explain("import app", *dists, folder="an env/elsewhere")[-1].removeprefix("to mend it: ")
    subprocess.run(command, shell=True, check=True, capture_output=True)
    assert (explain.environment.error("import app"), explain.environment.versions["app"]) == (None, "1.0")


@pytest.mark.parametrize("requires", [["tool>=2"], []], ids=["declared", "undeclared"])
def test_a_repair_breaks_no_package_outside_the_traceback(explain, index, requires):
    index.add(tool("1.0", OLD), app("2.0", ""))
    other = wheel("other", "1.0", {"other/__init__.py": "from tool import fresh"}, requires)
    said = explain("import app", app("1.0", "from tool import area"), tool("2.0", "fresh = 1"), other)
    assert said[-1].endswith("install app==2.0")


def test_a_package_that_nothing_touches_is_not_read(explain, index):
    index.add(tool("1.0", OLD))
    said = explain("import app", app("1.0", "from tool import area"), tool("2.0", NEW), wheel("other"))
    assert (said[-1].endswith("install tool==1.0"), "other" in str(index.log)) == (True, False)


def test_the_user_moves_if_its_provider_cannot(explain, index):
    index.add(app("2.0", "def f(): pass", ()))
    said = explain("import app; app.f()", app("1.0", "import collections\ndef f(): collections.Mapping", ()))
    assert (said[0].endswith("which Python 3.10 dropped"), said[1].endswith(" app==2.0")) == (True, True)


def test_the_other_names_of_a_script_are_met_too(explain, index):
    index.add(tool("1.0", OLD), app("1.0", "f = 1", ()))
    Path("main.py").write_text("import tool, app\ntool.area\napp.f\n")
    assert set(explain("main.py", tool("2.0", NEW), app("2.0", "", ()))[-1].split()[-2:]) == {"tool==1.0", "app==1.0"}


def test_a_release_with_no_wheel_is_left_to_install(explain, index):
    files = {"tool/__init__.py": "", "tool/editor.py": ""}
    index.add(wheel("tool", "0.1", files), sdist("tool", "1.0", files=files))
    command = explain("import tool.editor", tool("2.0", ""))[-1]
    assert (" abisolve install " in command, command.endswith(" tool==1.0")) == (True, True)


@pytest.mark.parametrize("code", ["import extra", "raise ImportError('please install extra')"])
def test_a_project_that_the_package_declares_is_added(explain, index, code):
    index.add(wheel("extra"))
    dist = wheel("app", "1.0", {"app/__init__.py": code}, ["extra; extra == 'x'"], headers=["Provides-Extra: x"])
    assert explain("import app", dist)[-1].endswith("install extra==1.0")


def test_a_namesake_is_not_installed_unless_it_is_listed(explain, index):
    index.add(wheel("utils"))
    assert "anyone can publish" in explain("import utils")[-1]
    Path("requirements.txt").write_text("utils\n")
    assert explain("import utils", folder="sub/.venv")[-1].endswith("install utils==1.0")


def test_a_module_of_a_project_with_another_name(explain, index):
    index.add(wheel("beautifulsoup4", "4.0", {"bs4/__init__.py": ""}), wheel("bs4"))
    assert explain("import bs4")[-1].endswith("install beautifulsoup4==4.0")


def test_a_release_that_only_lists_the_name_is_no_cure(explain, index):
    index.add(tool("1.0", OLD), tool("2.0", "__all__ = ['area']"))
    assert explain("import app", app("1.0", "from tool import area"), tool("3.0", NEW))[-1].endswith("tool==1.0")


@pytest.mark.parametrize(
    ("line", "old", "new"),
    [
        ("import tool\ntool.load(1)", "def load(text): pass", "def load(text, loader): pass"),
        ("import app\napp.f()", "from . import path", ""),
    ],
    ids=["a call with no frame of the package", "a submodule that is no longer imported"],
)
def test_the_trial_fails_as_the_script_did(explain, index, line, old, new):
    releases = [
        wheel("tool", f"{n}.0", {"tool/__init__.py": code, "tool/path.py": ""}) for n, code in enumerate((old, new))
    ]
    index.add(releases[0])
    Path("main.py").write_text(line)
    said = explain("main.py", app("1.0", "import tool\ndef f(): tool.path"), releases[1])
    subprocess.run(said[-1].removeprefix("to mend it: "), shell=True, check=True, capture_output=True)
    assert explain.environment.error(line) is None


def test_no_trial_is_offered_for_a_wrong_call_of_the_users_own_function(explain):
    Path("main.py").write_text("import tool\ndef load(text): pass\nload()")
    assert "to mend it" not in str(explain("main.py", tool("1.0", OLD)))


def test_a_file_that_hides_a_package(explain):
    Path("tool.py").write_text("import tool\ntool.area()\n")
    assert explain("tool.py", tool("1.0", OLD))[-1].endswith("tool.py")


def test_the_trial_that_is_offered_mends_the_environment(explain, index):
    index.add(tool("1.0", "def check(): pass"))
    said = explain("import app", app("1.0", "import tool\ntool.check()"), tool("2.0", "def check(): raise TypeError"))
    assert said[0] == "app 1.0 fails in tool 2.0, and the files do not show why"
    subprocess.run(said[-1].removeprefix("to mend it: "), shell=True, check=True, capture_output=True)
    assert explain.environment.versions == {"app": "1.0", "tool": "1.0"}


def test_a_scripts_name_stays_text_in_the_trial(explain):
    Path(name := "a'; touch hacked; '$(b).py").write_text("import app\napp.f()\n")
    words = shlex.split(explain(name, app("1.0", "def f(): raise TypeError", ()))[-1])
    assert (words[-3], words[-1], repr(os.path.abspath(name)) in words[-2]) == ("--verify-with", "app", True)


@pytest.mark.parametrize(
    ("code", "ending"), [("from tool import area", "fix uv.lock --sync"), ("def f(): tool.area()", "uv add 'tool<2'")]
)
def test_a_project_is_mended_through_its_manager(explain, index, code, ending):
    index.add(tool("1.0", OLD))
    Path("uv.lock").write_text('name = "app"\nname = "tool"\n')
    assert explain("import app; app.f()", app("1.0", f"import tool\n{code}"), tool("2.0", NEW))[-1].endswith(ending)


@pytest.mark.parametrize("mark", ["pyvenv.cfg", "conda-meta", "nothing"])
def test_a_program_that_the_error_names_is_not_run(abisolve, tmp_path, monkeypatch, mark):
    site = tmp_path / f"env/lib/python3.{sys.version_info.minor}/site-packages"
    for folder in (site, tmp_path / "env/bin", tmp_path / "project"):
        folder.mkdir(parents=True)
    Path("env", mark).touch()
    Path("env/bin/python").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    Path("env/bin/python").chmod(0o755)
    monkeypatch.chdir("project")
    outcome = abisolve("explain", PLAIN.replace(SITE, str(site)))
    assert ((tmp_path / "ran").exists(), outcome.code, "add --python" in outcome.err) == (False, 2, True)


def test_an_environment_with_its_own_copy_of_python_is_read_from_its_folder(abisolve, index):
    index.add(tool("1.0", OLD), tool("2.0", NEW))
    ext = package("native", ext=module())  # its tag tells the platform
    environment = Environment("env", app("1.0", "from tool import area"), tool("2.0", NEW), ext)
    error = subprocess.run([environment.python, "-c", "import app"], capture_output=True, text=True).stderr
    environment.python.unlink()
    environment.python.write_text("#!/bin/sh\ntouch ran\n")
    environment.python.chmod(0o755)
    assert (abisolve("explain", error).out.endswith("tool==1.0\n"), Path("ran").exists()) == (True, False)


def test_the_string_abi_is_not_blamed_for_a_symbol_with_no_string(explain):
    source = "#include <string>\nstruct Logger { Logger(%s); std::string text(); };\n"
    defined = source % "long" + 'Logger::Logger(long) {} std::string Logger::text() { return ""; }'
    provider = library("libcore.so", code=defined, language="c++")
    user = library("libops.so", code=source % "int" + "void f() { Logger(1); }", needs=["libcore.so"], language="c++")
    core = package("core", ext=module(needs=["libcore.so"], rpath="$ORIGIN"), files={"core/libcore.so": provider})
    ext = module(needs=["libops.so"], rpath="$ORIGIN")
    said = explain("import addon", core, package("addon", "1.0", ext, {"addon/libops.so": user}, before="import core"))
    assert (said[0], "core 1.0 lacks" in said[1]) == ("missing: Logger::Logger(int)", True)
    assert "ABI" not in "".join(said)


def test_a_symbol_of_another_version_node_is_not_the_missing_one(explain, abisolve, index):
    def qt(version, script):
        Path(f"{version}.map").write_text(script)
        data = library("libqt.so", "draw other", flags=[f"-Wl,--version-script={os.path.abspath(version)}.map"])
        return package("qt", version, module(needs=["libqt.so"], rpath="$ORIGIN"), {"qt/libqt.so": data}), data

    (old, data), (new, _) = qt("1.0", "PUBLIC { draw; other; };"), qt("2.0", "PUBLIC { other; }; PRIVATE { draw; };")
    index.add(old, new)
    abisolve("crawl", "qt")
    said = explain(
        "import gui", new, package("gui", "1.0", module(uses="draw", needs=[data]), None, ["qt"], "import qt")
    )
    assert [line for line in said if "it is in" in line] == ["  it is in qt 1.0: qt/libqt.so"]
    assert said[-1].endswith("qt==1.0")
