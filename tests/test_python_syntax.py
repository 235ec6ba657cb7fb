"""Python code of any version is read alike, whichever Python runs abisolve."""

import ast
import importlib
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

import abisolve
from abisolve.facts.extract.syntax import nodes, parse_source
from kit.native import SUFFIX, module
from kit.wheels import wheel

SOURCES = sorted(Path(abisolve.__file__).parent.rglob("*.py"))
SYNTAX = {
    "3.11": "try: pass\nexcept* OSError: pass",
    "3.12 alias": "type Vec = list",
    "3.12 generics": "def first[T](items: list[T]) -> T: ...",
    "3.12 f-string": 'text = f"{names["a"]}"',
    "3.13 defaults": "class Box[T = int, *Ts = *tuple[int]]: ...",
    "3.14 t-string": 'text = t"{name}"',
    "3.14 except": "try: pass\nexcept OSError, KeyError: pass",
    "3.15 lazy": "lazy import json\nlazy from . import _unused",
    "3.15 unpacking": "flat = [*row for row in rows]",
    "dedent in brackets": "def f():\n    return (a.\nb)",
    "format with a sign": 'text = f"{number:=}"',
    "stars in a bare tuple": "def f():\n    return *a, *(x for x in y), *[z for z in y]",
    "other escapes": 'text = "\\N{DASH} \\d \\ud800"',
    "many comments": "if a:\n    b\n" + "    # a comment\n" * 3000,
}
HOSTILE = {
    "brackets": b"(" * 30000 + b")" * 30000,
    "operators": b"a" + b"+a" * 30000,
    "negations": b"if " + b"not " * 20000 + b"os.name == 'nt': pass",
    "indents": b"".join(b" " * depth + b"if a:\n" for depth in range(520)) + b" " * 520 + b"'text'",
    "continued indents": b"".join(b" \\\n" * depth + b"if a:\n" for depth in range(520)) + b" \\\n" * 520 + b"'text'",
    "elifs": b"if os.name == 'nt': pass\n" + b"elif os.name == 'nt': pass\n" * 3000,
    "calls": b"".join(b"def f%d(): f%d()\n" % (number, number + 1) for number in range(2000)) + b"f0()",
    "f-strings": b'f"{' * 3000,
    "continuations": b"a" + b" \\\n" * 40000,
    "noise": random.Random(0).randbytes(20000),
}


def demo(code):
    """A package whose code names a module that does not link, and never loads it."""
    files = {
        "demo/__init__.py": code + b"\nfrom . import _ext\n",
        f"demo/_ext{SUFFIX}": module(),
        f"demo/_unused{SUFFIX}": module("_unused", uses="absent"),
    }
    return wheel("demo", "1.0", files)


@pytest.mark.parametrize("code", SYNTAX.values(), ids=SYNTAX)
def test_syntax_does_not_change_a_verdict(check, code):
    outcome = check([demo(f"{code}\ndef later():\n    from . import _unused".encode())])
    expected = "error" if "lazy from" in code else "lost"  # the tracer errs towards "it is loaded"
    assert [fault["status"] for fault in outcome.json["faults"]] == [expected]
    assert parse_source(code.encode()) is not None


def test_a_library_is_found_beside_new_syntax(check):
    code = "import ctypes\ntype Vec = list\nctypes.CDLL('libabsent.so.1')"
    assert "libabsent.so.1" in check([wheel("demo", files={"demo/__init__.py": code})]).err


@pytest.mark.parametrize("start", [b"\xef\xbb\xbf", b"# coding: latin-1\r\nname = '\xe9'\r\n", b"a = 1\r"])
def test_code_as_it_is_really_saved(start):
    assert parse_source(start + b"from .. a import (b as c,  # note\r\n d)\r\n")[-1].names == ["b", "d"]


@pytest.mark.parametrize("code", [b"def (:", b"import a b", b"x = (", b"a\0"])
def test_broken_code_has_no_tree(code):
    assert parse_source(code) is None


@pytest.mark.parametrize(("target", "is_needed"), [("3.10", True), ("3.12", False)])
def test_the_standard_library_is_that_of_the_target(check, target, is_needed):
    code = "import ctypes\ntry:\n    import tomllib\nexcept ImportError:\n    ctypes.CDLL('libabsent.so.1')"
    outcome = check([wheel("demo", files={"demo/__init__.py": code})], "--python-version", target)
    assert ("libabsent.so.1" in outcome.err) == is_needed


def test_hostile_code_crashes_nothing(tmp_path):
    files = {f"demo/part{number}.py": code for number, code in enumerate(HOSTILE.values())}
    files["demo/__init__.py"] = "# CDLL\n" + "".join(f"from . import part{number}\n" for number in range(len(files)))
    files |= {f"demo/_ext{SUFFIX}": module(), f"demo/_unused{SUFFIX}": module("_unused", uses="absent")}
    Path("pins.txt").write_text(str(wheel("demo", "1.0", files).save(tmp_path)))
    done = subprocess.run([sys.executable, "-m", "abisolve", "check", "pins.txt"], capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr, "nothing provides" in done.stdout) == (1, False, True)


def test_trees_agree_with_this_pythons():
    for path in SOURCES[::8]:
        ours, theirs = [*nodes.walk(parse_source(path.read_bytes()))], [*ast.walk(ast.parse(path.read_bytes()))]
        for kind, same in ((nodes.Call, ast.Call), (nodes.If, ast.If), (nodes.Import, ast.Import | ast.ImportFrom)):
            assert sum(isinstance(n, kind) for n in ours) == sum(isinstance(n, same) for n in theirs), (path, kind)


def test_no_module_asks_the_running_python_about_syntax():
    pattern = re.compile(r"(?m)^\s*(?:import|from) (?:ast|tokenize|symtable|keyword)\b|sys\.stdlib_module_names")
    # These give no fact: the checks before a build, a path that a manager prints, and the code that runs in a trial.
    found = {path.relative_to(path.parents[1]).as_posix() for path in SOURCES if pattern.search(path.read_text())}
    assert found == {"building/extensions.py", "managers/base.py", "trial/child_script.py"}


@pytest.mark.parametrize("module", ["argparse", "asyncio.base_events", "pydoc", "site", "typing", "unittest.mock"])
def test_emptying_the_functions_that_lack_a_word_loses_no_import(module):
    def imports(*wanted):
        found = nodes.walk(parse_source(Path(importlib.import_module(module).__file__).read_bytes(), *wanted))
        return [(node.source, node.names) for node in found if isinstance(node, nodes.Import)]

    assert imports("import") == imports() != []
