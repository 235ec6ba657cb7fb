"""Trials of console scripts and public modules: which failures count, and what is said to have run."""

import pytest
from test_trials import UNSEEN, USES_IT, app, history

from abisolve.trial import public_modules
from kit.native import SUFFIX, module
from kit.wheels import package

EXTRA = {
    "requires": ["base", "plots; extra == 'more'", "torch; extra == 'models'"],
    "headers": ["Provides-Extra: more", "Provides-Extra: models"],
}

# As black's, which catches another error than the one that it gets.
STARTS_LATE = """
def prepare():
    try:
        from ._cli import run
    except (ModuleNotFoundError, KeyboardInterrupt):
        return
    run()
def main():
    print("starting")
    prepare()
"""
IS_A_COMMAND = "import click.core\ncommand = click.core.Command()\ndef main():\n    return command()"
CLICK = """
import sys, base
class Command:
    context_settings = {}
    def __call__(self):
        assert sys.argv[1:] == ["--help"]
        sys.exit(getattr(base, "triu"))
"""


def scripts(*lines):
    return {"app-1.0.dist-info/entry_points.txt": "\n".join(["[console_scripts]", *lines])}


@pytest.mark.parametrize(
    "files",
    [
        scripts("app = app._cli:main") | {"app/_cli.py": f"{USES_IT}\ndef main(): pass"},
        scripts("app = app:main") | {"app/__init__.py": STARTS_LATE, "app/_cli.py": f"{USES_IT}\ndef run(): pass"},
        scripts("app = app:main") | {"app/__init__.py": IS_A_COMMAND, "click/__init__.py": "", "click/core.py": CLICK},
        {"app/deep/__init__.py": "", "app/deep/er.py": USES_IT},
        {"app/late.py": "import base\nif not hasattr(base, 'triu'): raise RuntimeError('too new')"},
    ],
)
def test_a_script_or_a_public_module_is_mended(index, lock, abisolve, files):
    index.add(*history("base", 2, 1), app("", files=files, year=1))
    assert lock("app").pins["base"] == "2.0"
    assert abisolve("verify", "requirements.txt", "--strict").code == 1
    assert lock("app", "--verify").pins["base"] == "1.0"


def test_what_is_optional_fails_nothing_and_no_program_is_run(index, lock, abisolve, tmp_path):
    run = f"def main(): open({str(tmp_path / 'ran')!r}, 'w')\n"
    modules = {
        "cli": run,
        "__main__": f"{run}main()",
        "daemon": f"{run}main()",
        "tests/__init__": USES_IT,
        "_private": USES_IT,
        "plotting": f"{UNSEEN}from plots import triu",
        "arrays": "import numpy",
        "windows": "import base\nfrom ctypes import WinDLL",
        "registry_win32": f"{UNSEEN}from base import winreg",
        "cocoa": "import base\nraise RuntimeError('this is for macOS')",
        "models": "import base\nclass NotSetUp(Exception): pass\ntry: base.settings\nfinally: raise NotSetUp",
        "chat": "def main(streamer: Streamer): pass",
        "rewrites": "import base\nopen(base.__file__, 'w').write('1/0')",
        "fetches": f"import urllib.request\nurllib.request.urlopen('{index.root}/simple/app/')",
        "queue": "import base\nredis = None\nclass Client(redis.Redis): pass",
        "leaves": "import os\nos._exit(3)",
        "_launch": "def main():\n    import app.daemon\ndef late():\n    from . import cli\n    cli.main()",
        "_guarded": "def main():\n    try:\n        from base import no\n        no()\n    except ImportError: pass",
        "_shim": "import base\ndef main():\n    base.triu = 1\n    from base import triu\n    triu()",
        "one": "import app\napp.has_one = True",
        "two": "import app, base\nif hasattr(app, 'has_one'): base.triu",
    }
    files = {f"app/{name}.py": code for name, code in modules.items()}
    files |= scripts(
        "app = app.cli:main", "chat = app.chat:main", "appd = app.__main__:main", "draw = app.arrays:main [more]"
    )
    files["app-1.0.dist-info/entry_points.txt"] += (
        "\nb = app._launch:main\nc = app._launch:late\nd = app._guarded:main\ne = app._shim:main"
    )
    index.add(*history("base", 2, 1), *history("plots", 2, 1), package("numpy"), app("", files=files, year=1, **EXTRA))
    outcome = lock("app\nplots", "--verify", "--strict")
    assert outcome.pins == {"app": "1.0", "base": "2.0", "plots": "2.0"}, outcome.err
    assert (
        "verified: the imports ran for app, plots; 3 public modules; the scripts app, b, c, d and 1 more\n"
        in outcome.err
    )
    found = abisolve("verify", "requirements.txt", "--strict", "--json")
    assert (found.code, found.json["scripts"], ["app.arrays", "needs numpy"] in found.json["left_out"]) == (
        0,
        ["app", "b", "c", "d", "e"],
        True,
    )
    assert not (tmp_path / "ran").exists()
    outcome = lock("app[more]", "--verify")
    assert outcome.pins["plots"] == "1.0", outcome.err


def test_a_program_that_cannot_start_is_not_verified(index, lock, refused):
    index.add(app("", (), files=scripts("app = app:gone", "app3 = app:gone", "app-tool = app:gone_too")))
    error = refused(1, "app", "--verify")
    assert ("the script app fails: AttributeError" in error, "give --allow-unlinked app" in error) == (True, True)
    assert "not settled by the trial: app: the script app-tool" in lock("app", "--verify", "--allow-unlinked=app").err


def test_a_script_that_python_has_broken_is_not_taken_for_an_extra(index, lock):
    """As sphinx-build of Sphinx 3.5, on Python 3.10."""
    files = scripts("app-build = app._cli:main") | {"app/_cli.py": "exec('from types import Union')"}
    index.add(package("base"), app("", files=files, **EXTRA))
    said = lock("app", "--verify").err
    assert ("not settled by the trial: app: the script app-build" in said, "verified" in said) == (True, False), said
    assert "it works" not in said


def test_strict_allows_a_stale_module_that_no_release_mends(index, lock):
    """As a hook of PyInstaller's."""
    index.add(package("base"), app("", files={"app/hook.py": "import base\nraise RuntimeError('stale')"}))
    outcome = lock("app", "--verify", "--strict")
    assert (outcome.code, "not settled by the trial: app: app.hook" in outcome.err) == (0, True), outcome.err


@pytest.mark.parametrize(
    ("printed", "said"),
    [
        ("no type 7\nterminate called for 'E'\n  what():  \n", "no type 7 terminate called for 'E'"),
        (
            "noise\nterminate called for 'E'\n  what():  \n\nno type 7\n#0\n#1\n#2",
            "terminate called for 'E' no type 7 #0",
        ),
    ],
)
def test_an_abort_shows_its_message(index, refused, printed, said):
    index.add(app(f"import os\nos.write(2, {printed.encode()})\nos.abort()", ()))
    assert f"after: {said}\n" in refused(1, "app", "--verify")


@pytest.mark.parametrize(
    ("needed", "more", "code", "said"),
    [
        ("undeclared", {}, 1, "no package in the lock has undeclared"),
        ("os; os.environ['APP_SETTINGS']", {}, 0, "not settled by the trial: app: the script app"),
        ("winreg", {}, 0, "the script app (needs winreg)"),
        ("plots", EXTRA, 0, "the script app (needs plots)"),
        ("undeclared", EXTRA, 0, "not settled by the trial: app: the script app"),
    ],
)
def test_a_script_that_needs_what_no_package_has(index, lock, needed, more, code, said):
    files = scripts("app = app._cli:main") | {"app/_cli.py": f"import {needed}"}
    index.add(package("base"), app("", files=files, **more))
    outcome = lock("app", "--verify")
    assert (outcome.code, said in outcome.err) == (code, True), outcome.err


def test_what_a_public_extension_module_imports_is_added(index, lock):
    """As cuda.bindings.nvml imports NumPy."""
    code = (
        "void *PyImport_ImportModule(const char *), *PyInit_unused(void);"
        'void *PyInit_nvml(void) { return PyImport_ImportModule("numpy") ? PyInit_unused() : 0; }'
    )
    index.add(app("", (), files={f"app/nvml{SUFFIX}": module("unused", code=code)}), package("numpy"))
    outcome = lock("app", "--verify")
    assert ("added numpy 1.0" in outcome.err, "1 public module" in outcome.err) == (True, True), outcome.err


def test_a_script_that_is_compiled_is_rehearsed_from_its_source(index, lock):
    """As black's, whose wheels have the source beside what mypyc made of it."""
    compiled = "import math, sys\nmain = math.fabs\nmain.__module__ = __name__"
    files = scripts("app = app._cli:main") | {"app/_late.py": USES_IT}
    files["app/_cli.py"] = f"def fabs():\n    from app import _late\n    _late.run()\n{compiled}"
    index.add(*history("base", 2, 1), app("", files=files, year=1))
    assert lock("app", "--verify").pins["base"] == "1.0"


def test_only_so_many_deep_modules_are_tried(index, lock, monkeypatch):
    monkeypatch.setattr(public_modules, "MAX_DEEP_BYTES", 25)
    files = {f"app/deep/{name}.py": "# ten byte" for name in ("__init__", *"abcde")}
    index.add(app("", (), files=files))
    assert "3 public modules (3 deeper ones were not tried)" in lock("app", "--verify").err
