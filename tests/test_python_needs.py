"""What counts as a need of a Python name. Each case is a package, and a real import says whether it fails."""

import random
import time
from pathlib import Path
from textwrap import indent

import pytest

from kit import real
from kit.wheels import wheel

LIB = wheel(
    "lib",
    files={
        "lib/__init__.py": "kept = int\ndef wrap(function): return function\n",
        "lib/sub.py": "kept = 1\n",
    },
)
TRY = "try:\n    {}\nexcept {}:\n    {}\n"
GONE = "from lib import gone"

# The code of `__init__.py`, or all the files. `import sys` and `import lib` come first, unless it starts with a `!`.
NEEDS = {
    "import": "import lib.gone",
    "import as": "import os, lib.gone as other",
    "from": GONE,
    "from a submodule": "from lib.sub import kept, gone as other",
    "from an absent submodule": "from lib.gone import *",
    "brackets": "from lib import (  # (why)\nkept,\n    gone,\n)",
    "backslash": "from lib \\\n    import kept, \\\n    gone",
    "attribute": "x = lib.gone",
    "attribute of an alias": "import lib.sub as s\nprint(s.gone)",
    "attribute of an imported submodule": "from lib import sub\nx = [1, {2: sub.gone}]",
    "chain": "import lib.sub\nlib.sub.gone.more()",
    "owner of a target": "lib.gone.x = 1",
    "field of an f-string": "x = f'{lib.gone}'",
    "first operand": "x = lib.gone or 1",
    "test of an if": "if lib.gone:\n    pass",
    "iterable": "for x in lib.gone:\n    pass",
    "manager": "with lib.gone():\n    pass",
    "base class": "class A(lib.gone):\n    pass",
    "metaclass": "class A(metaclass=lib.gone): pass",
    "class body": "class A:\n    def f(self):\n        return 1\n\n    class B:\n        x = lib.gone",
    "import in a class": f"class A:\n    {GONE}",
    "decorator": "@lib.wrap\n@lib.gone\ndef f():\n    pass",
    "decorator of a method": "class A:\n    @lib.gone(1)\n    async def f(self):\n        pass",
    "default": "def f(\n    a,\n    *, b=lib.gone,\n):\n    pass",
    "default on one line": "def f(a=lib.gone): return a",
    "annotation of a parameter": "def f(a: list[lib.gone]):\n    pass",
    "annotation of a result": "def f() -> lib.gone:\n    pass",
    "annotation of a field": "class A:\n    x: lib.gone = 1",
    "default beside lazy annotations": "!from __future__ import annotations\nimport lib\ndef f(a: int = lib.gone):\n 0",
    "another error is caught": TRY.format(GONE, "KeyError", "pass"),
    "raised again": TRY.format(GONE, "ImportError", "raise"),
    "raised as another": TRY.format(GONE, "ImportError as error", "if sys.argv: print()\n    raise OSError from error"),
    "finally": f"try:\n    pass\nexcept Exception:\n    pass\nfinally:\n    {GONE}",
    "only finally": f"try:\n    {GONE}\nfinally:\n    pass",
    "both ways are absent": TRY.format("from lib.sub import gone", "ImportError", GONE),
    "both providers lack it": TRY.format("from nowhere import gone", "ModuleNotFoundError", GONE),
    "fallback for what Python dropped": TRY.format("from collections import Mapping", "ImportError", GONE),
    "catch_warnings": f"import warnings\nwith warnings.catch_warnings():\n    {GONE}",
    "this version": f"if sys.version_info >= (3, 8):\n    {GONE}",
    "else of another version": f"if sys.version_info[0] == 2:\n    pass\nelif sys.version_info.minor > 8:\n    {GONE}",
    "a constant": f"PY3 = sys.version_info[:2] >= (3, 0)\nif PY3 and sys.platform != 'win32':\n    {GONE}",
    "not type checking": f"import typing\nif typing.TYPE_CHECKING:\n    pass\nelse:\n    {GONE}",
    "after a raise that may not run": f"if len(sys.argv) > 9:\n    raise OSError\n{GONE}",
    "tabs": "class A:\n\tdef f(self):\n\t\tpass\n\tx = lib.gone",
    "crlf": "def f():\r\n    pass\r\n\r\nx = lib.gone\r\n",
    "semicolons": f"x = 1; {GONE}; y = 2",
    "bound before a semicolon": "import lib as other; x = 1\nother.gone",
    "one-line if": f"if sys.version_info > (3,): {GONE}",
    "after odd quotes": f"'''a \"\"\" \\''' # '''\nx = '\"\"\"'  # it's\n{GONE}\ny = '\"\"\"'",
    "byte order mark": f"!\ufeff{GONE}",
    "through its modules": {"__init__.py": "from .a.b import *", "a/__init__.py": "", "a/b.py": GONE},
    "through a parent": {"__init__.py": "from .a.b import *", "a/__init__.py": GONE, "a/b.py": ""},
    "through a submodule by name": {"__init__.py": "from . import a", "a.py": "from . import b", "b.py": GONE},
    "a dropped name": "from collections import Mapping",
    "a dropped attribute": "import collections\nclass A(collections.MutableMapping): pass",
}
NOT_NEEDS = {
    "what is there": "from lib import kept, sub\nimport lib.sub\nlib.sub.kept.real, lib.kept.mro, lib.__file__",
    "function": f"def f():\n    {GONE}\n    return lib.gone",
    "function on one line": "def f(a=lib.kept): return lib.gone",
    "function with lines at the margin": "def f():\n    x = [  # why\nlib.gone\nfor _ in ()\n]\n    lib.gone",
    "function with an operator at the margin": "def f():\n    return (1 +\nlib.gone(1)\n+ 2)",
    "function with a long string": f'def f():\n    x = """\n{GONE}\n"""\n    lib.gone',
    "function with a comment at the margin": f"def f():\n    x = 1\n# why\n\n    {GONE}",
    "method": "class A:\n\tasync def f(self):\n\t\tlib.gone",
    "lambda": "f = lambda: lib.gone",
    "generator": "x = (lib.gone for _ in [1])",
    "empty loop": "for _ in ():\n    lib.gone\nwhile not sys.argv:\n    lib.gone",
    "second operand": "x = 1 or lib.gone\ny = 1 if sys.argv else lib.gone",
    "message of an assert": "assert lib.kept, lib.gone",
    "lazy annotations": '!"doc"\nfrom __future__ import annotations\nimport lib\nx: lib.gone\ndef f(a: lib.gone):\n 0',
    "lazy annotations by an alias": "!from __future__ import annotations as _annotations\nimport lib\nx: lib.gone",
    "quoted annotation": "def f(a: 'lib.gone'):\n    pass",
    "docstring": f'"""It\'s "so":\n{GONE}\n\\""" \'\'\'\nlib.gone\n"""',
    "raw docstring": f"r'''\\'''\n{GONE}\n'''",
    "continued string": f"x = 'a\\\n{GONE}\\\n'",
    "comment": f"# {GONE}\nx = 1  # lib.gone",
    **{
        f"except {caught}": TRY.format(GONE, caught, "pass")
        for caught in ("", "ImportError", "Exception", "BaseException", "(OSError, ImportError) as error")
    },
    "except ModuleNotFoundError": TRY.format("import lib.gone", "ModuleNotFoundError", "pass"),
    "except AttributeError": TRY.format("lib.gone", "AttributeError", "pass"),
    "except a variable": "errors = ImportError,\n" + TRY.format(GONE, "errors", "pass"),
    "except*": TRY.format(GONE, "* ImportError", "pass"),
    "try on one line": f"try: {GONE}\nexcept ImportError: pass",
    "raised again only sometimes": TRY.format(GONE, "ImportError", "if not sys.argv:\n        raise"),
    "a handler that exits": TRY.format(GONE, "ImportError", "sys.exit(0)"),
    "a handler that is not reached": TRY.format("from lib import kept", "ImportError", GONE),
    "a handler after the standard library": TRY.format("import json", "ImportError", GONE),
    "a handler that succeeds": TRY.format(GONE, "ImportError", "from lib.sub import kept"),
    "skipped by another error": TRY.format(f"{{}}[1]\n    {GONE}", "KeyError", "pass"),
    "else after another error": TRY.format("open('/')", "OSError", "pass") + f"else:\n    {GONE}",
    "else after a failure": TRY.format("import nowhere", "ImportError", "pass") + f"else:\n    {GONE}",
    "suppress": f"from contextlib import suppress\nwith suppress(ImportError):\n    {GONE}",
    "suppress beside catch_warnings": "import contextlib, warnings\n"
    f"with warnings.catch_warnings(), contextlib.suppress(ImportError):\n    {GONE}",
    "a manager after suppress": "import contextlib\nwith contextlib.suppress(AttributeError), lib.gone():\n    pass",
    "hasattr": "if hasattr(lib, 'gone'):\n    lib.gone",
    "find_spec": "import importlib.util\nif importlib.util.find_spec('lib.gone'):\n    import lib.gone",
    "type checking": f"from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    {GONE}",
    "main": f"if __name__ == '__main__':\n    {GONE}",
    "another version": f"if sys.version_info < (3, 8): {GONE}",
    "another platform": f"import os\nif sys.platform.startswith('win') or os.name == 'nt':\n    {GONE}",
    "a platform among words": f"if sys.platform in 'linux darwin':\n    pass\nelse:\n    {GONE}",
    "the long name of a platform": f"import platform\nif '-' not in platform.platform():\n    {GONE}",
    "a constant that is set again": f"NEW = sys.version_info > (3,)\nif sys.argv:\n    NEW = 0\nif NEW:\n    {GONE}",
    "a constant that is narrowed": f"NEW = sys.version_info > (3,)\nNEW &= not sys.argv\nif NEW:\n    {GONE}",
    "after an exit": f"if sys.platform != 'win32':\n    sys.exit(0)\n{GONE}",
    "after importorskip": "class pytest:\n    importorskip = lambda _: sys.exit(0)\n"
    "x = pytest.importorskip('lib.gone')\nimport lib.gone",
    "a variable that is set again": "class A: gone = 1\nlib = A\nlib.gone",
    "a variable of a loop": "class A: gone = 1\nfor lib in [A]: pass\nlib.gone",
    "a variable that is imported again": {
        "__init__.py": "if sys.argv: from .a import lib\nlib.gone",
        "a.py": "class lib: gone = 1",
    },
    "a variable that a star sets": {
        "__init__.py": "from lib import sub\nfrom .a import *\nsub.gone",
        "a.py": "class sub: gone = 1",
    },
    "an attribute of something else": "class A:\n    class lib: gone = 1\nA.lib.gone",
    "a module that is tried": {"__init__.py": TRY.format("from . import _a", "ImportError", "pass"), "_a.py": GONE},
    "a module that None stands for": {
        "__init__.py": TRY.format("from . import _a", "ImportError", "_a = None") + "from . import b",
        "_a.py": GONE,
        "b.py": "from . import _a",
    },
    "a module that a function hides": {
        "__init__.py": "from .b import _a\nfrom . import c",
        "_a.py": GONE,
        "b.py": "def _a(): 0",
        "c.py": "from . import _a",
    },
    "a copy ahead on the path": {
        "__init__.py": f"!import sys\nsys.path.insert(0, __path__[0] + '/_vendor')\n{GONE}",
        "_vendor/lib.py": "gone = 1",
    },
}
# A name that any package sets is there for all of them, so each of these has a name of its own.
SET_FIRST = {
    "assignment": "lib.a = 1\nlib.a",
    "one-line if": "if not hasattr(lib, 'b'): lib.b = 1\nfrom lib import b",
    "chain": "lib.c = lib.d = 1\nlib.c, lib.d",
    "tuple": "lib.e, lib.f = 1, 2\nlib.e, lib.f",
    "semicolon": "import lib as other; other.g = 1\nlib.g",
    "setattr": "for name in 'h':\n    setattr(lib, name, 1)\nlib.h",
    "function": "def patch():\n    lib.i = 1\npatch()\nlib.i",
    "sys.modules": "sys.modules['lib.j'] = sys\nimport lib.j",
    "an earlier import": {"__init__.py": "from . import a\nlib.k", "a.py": "import lib\nlib.k = 1"},
    "standard library": "import collections.abc\ncollections.Set = collections.abc.Set\nfrom collections import Set",
}


def user(name, case):
    files = dict(case) if isinstance(case, dict) else {"__init__.py": case}
    code = files["__init__.py"]
    files["__init__.py"] = code[1:] if code.startswith("!") else f"import sys\nimport lib\n{code}\n"
    return wheel(name, files={f"{name}/{path}": text for path, text in files.items()}, requires=["lib"])


@pytest.fixture
def judged(check):
    """The cases for which abisolve reports a failing main import, and those that really fail."""

    def run(cases, *options):
        titles = {f"case{number}": title for number, title in enumerate(cases)}
        dists = [LIB, *(user(name, cases[title]) for name, title in titles.items())]
        faults = check(dists, *options).json["faults"]
        reported = {fault["distribution"] for fault in faults if fault["status"] == "error"}
        failing = () if options else real.failing_imports(titles, real.unpack(dists, Path("site").absolute()))
        return {titles[name] for name in reported}, {titles[name] for name in failing}

    return run


def test_each_need_is_found(judged):
    reported, failing = judged(NEEDS)
    assert failing == set(NEEDS)
    assert reported == failing


@pytest.mark.parametrize("cases", [NOT_NEEDS, SET_FIRST], ids=["not run or caught", "set by its user"])
def test_code_that_imports_raises_no_alarm(judged, cases):
    assert judged(cases) == (set(), set())


BY_TARGET = {
    "before 3.10": f"if sys.version_info < (3, 10):\n    {GONE}",
    "from 3.12": f"if sys.version_info[:2] <= (3, 11):\n    pass\nelse:\n    {GONE}",
    "a micro version": f"if sys.version_info >= (3, 12, 4):\n    {GONE}",
    "windows": f"import os\nif os.name == 'nt':\n    {GONE}",
    "macos": f"import platform\nif platform.system() == 'Darwin':\n    {GONE}",
    "not windows": f"if sys.platform == 'win32':\n    raise ImportError\n{GONE}",
    "annotation": "def f(a: lib.gone):\n    pass",
    "imp": "import imp",
    "guarded imp": "if sys.version_info < (3, 12):\n    import imp",
    "cgi": "from cgi import parse_header",
    "Mapping": "from collections import Mapping",
    "lazy import": f"lazy {GONE}",
    "lazy modules": f"__lazy_modules__ = ['lib']\n{GONE}",
}


@pytest.mark.parametrize(
    ("python", "platform", "expected"),
    [
        ("3.9", "win_amd64", "before 3.10, windows, annotation, lazy modules"),
        ("3.12", "macosx_14_0_arm64", "from 3.12, macos, not windows, annotation, imp, Mapping, lazy modules"),
        ("3.14", "win_amd64", "from 3.12, a micro version, windows, imp, cgi, Mapping, lazy modules"),
        ("3.15", "manylinux_2_28_x86_64", "imp, cgi, Mapping, from 3.12, a micro version, not windows"),
    ],
)
def test_needs_follow_the_target(judged, python, platform, expected):
    reported, _ = judged(BY_TARGET, "--python-version", python, "--platform", platform)
    assert reported == set(expected.split(", "))


# Each with whether abisolve must see through it.
STATEMENTS = [
    *((form, True) for form in ("from lib import NAME", "x = lib.NAME", "def g(a=lib.NAME):\n    pass")),
    *((form, True) for form in ("class B(lib.NAME): pass", "y = 1; z = [  # '\n    lib.NAME]", "v: lib.NAME")),
    *((form, False) for form in ("x = lambda: lib.NAME", "x = 1 or lib.NAME", "'''\nlib.NAME\n'''")),
]  # fmt: skip
BLOCKS = [
    *((form, True) for form in ("class A:\n@", "if sys.version_info >= (3, 8):\n@", "try:\n@\nfinally:\n    pass")),
    *((form, True) for form in ("if sys.platform == 'win32':\n    pass\nelse:\n@", "try:\n@\nexcept:\n    raise")),
    *((form, False) for form in ("def f():\n@", "if sys.argv:\n@", "if not sys.argv:\n@", "for _ in ():\n@")),
    *((form, False) for form in ("try:\n@\nexcept Exception:\n@", "try:\n@\nexcept ImportError:\n@\nelse:\n@")),
    *((form, False) for form in ("try:\n    1 / 0\n@\nexcept ArithmeticError:\n@", "with suppress(Exception):\n@")),
    *((form, False) for form in ("if sys.version_info < (3,):\n@\nelif sys.argv:\n@\nelse:\n@",)),
    *((form, False) for form in ("try:\n@\nexcept AttributeError:\n@", "try:\n@\nexcept ModuleNotFoundError:\n@")),
]  # fmt: skip


def random_block(dice, depth):
    """Some statements, and whether one of them plainly takes an absent name."""
    texts, is_plain = [], False
    for _ in range(dice.randint(1, 2)):
        if depth and dice.random() < 0.75:
            form, is_clear = dice.choice(BLOCKS)
            text, *rest = form.split("@")
            for after in rest:
                inner, takes = random_block(dice, depth - 1)
                text += indent(inner, "    ") + after
        else:
            (form, is_clear), takes = dice.choice(STATEMENTS), dice.random() < 0.4
            text = form.replace("NAME", "gone" if takes else "kept")
        texts.append(text)
        is_plain |= is_clear and takes
    return "\n".join(texts), is_plain


def test_a_fault_in_random_code_is_real_and_a_plain_one_is_found(judged):
    dice, cases, plain = random.Random(0), {}, set()
    for _ in range(80):
        code, is_plain = random_block(dice, 2)
        code = code.replace("    ", dice.choice(["    ", "\t", " "])).replace("\n", dice.choice(["\n", "\r\n", "\n\n"]))
        cases[code] = f"from contextlib import suppress\n{code}"
        plain.update([code] if is_plain else [])
    reported, failing = judged(cases)
    assert plain <= reported <= failing
    assert min(len(plain), len(cases) - len(failing)) > 10


BLANK_SCRIPTS = "[gui_scripts]" + "\n" * 100_000
HOSTILE = {
    "bare variables": "import np\nnp.a\n" + "np " * 150_000,
    "many variables": "".join(f"import m{number}\n" for number in range(10_000)),
    "a long module": f"from {'a.' * 100_000}a import {'b, ' * 30_000}c",
    "a long chain": f"import np\ndef f():\n    np{'.a' * 200_000}\n    np{'.a' * 200_000} = 1",
    "excepts": f"import np\ndef f():\n    np.a\n    {'except ' * 100_000}ValueError:",
    "aliases": "".join(f"import m{number} as a\na.b{number} = 1\n" for number in range(5_000)),
    "open brackets": "import (a\n" * 10_000,
    "quotes": "'\\" * 100_000 + '"""\\' * 100_000,
    "blank lines": "def f():" + "\n " * 300_000,
}


@pytest.mark.parametrize("code", HOSTILE.values(), ids=HOSTILE)
def test_no_file_takes_quadratic_time(check, code):
    files = {"demo/__init__.py": "", "demo/_a.py": code, "demo-1.0.dist-info/entry_points.txt": BLANK_SCRIPTS}
    start = time.process_time()
    assert check([wheel("demo", files=files)]).code == 0
    assert time.process_time() - start < 5
