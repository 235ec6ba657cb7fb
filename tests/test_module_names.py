"""What a module is said to have, beside what a real import of it has."""

import importlib.util
import shutil
import subprocess
import sys
import sysconfig
import time
from pathlib import Path
from textwrap import dedent

import pytest

from abisolve.environment.distribution import InstalledPackage
from abisolve.facts.extract.names.module_names import ModuleNames
from abisolve.facts.extract.names.words import Words
from abisolve.facts.store.database import Database
from abisolve.link.names.lookup import Namespace, Presence
from abisolve.model.facts import Metadata
from abisolve.targets.hosts.this_machine import DiskObjects
from kit.cython import cythonized
from kit.native import SUFFIX

SETTER = "import sys\ndef fill(cls):\n    setattr(sys.modules[cls.__module__], cls.__name__[:3].lower() + 't', 1)\n"
FRAME = "import sys\ndef alias(f):\n    into = sys._getframe(1).f_globals\n    into[f.__name__ + 'pt'] = f\n"
HOOK = "import sys\nclass F:\n    find_spec = lambda *_: None\nsys.meta_path.append(F())\nsys.meta_path.pop()\n"
EXPORT = "import sys\ndef export(f):\n    sys.modules[f.__module__].__all__.append(f.__name__)\n    return f\n"
FACTORY = """
    MOVED = {"provider:kept": "os", "provider.other:gone": "os"}
    REMOVED = {"provider:gone", "provider.other:kept"}
    def getattr_for(module):
        def wrapper(name):
            path = f"{module}:{name}"
            if path in MOVED:
                return __import__(MOVED[path])
            if path in REMOVED:
                raise AttributeError(f"{path} is no more")
            raise AttributeError(name)
        return wrapper
"""


def lazy(table):
    return f"{table}\ndef __getattr__(name):\n    if name in T:\n        return 1\n    raise AttributeError(name)"


# Each has `kept` and lacks `gone`, and both can be seen. A text is `__init__.py`; a dictionary has other files too.
SEEN = {
    "plain": "kept = 1",
    "deleted": "kept = gone = 1\ndel gone",
    "in a default": "def f(a=(kept := object())):\n    pass",
    "for type checkers": "from typing import TYPE_CHECKING\nkept = 1\nif TYPE_CHECKING:\n    gone = 1",
    "listed globals": "for name in ['kept']:\n    globals()[name] = 1",
    "a tuple into locals": "OLD = ('kept', 'too')\nfor name in OLD:\n    locals()[name] = 1\ndel OLD",
    "a dictionary into globals": "T = {'kept': 1}\nglobals().update(T)",
    "globals, only read": "kept = 1\ndef f():\n    return __import__('os', globals()), globals()['x']",
    "all of another's, in a loop": {
        "": "from . import a as b\nfor name in b.__all__:\n    globals()[name] = getattr(b, name)\ndel b",
        "a.py": "__all__ = ['kept']\nkept = gone = 1",
    },
    "all, set in each branch": {
        "": "from .a import *",
        "a.py": "kept = gone = x = 1\nif x:\n    __all__ = ['kept']\nelse:\n    __all__ = ['x']",
    },
    "a lazy table": lazy("T = {'kept': 1}"),
    "a comprehension": lazy("T = {name: 1 for name in ('kept', 'too')}"),
    "a table that grows": lazy("T = {'x': 1}\nT['kept'] = 2"),
    "a variable used for two tables": lazy("rows = ['gone']\nrows = ['kept']\nT = set(rows)"),
    "a cache": "def __getattr__(name):\n    if name == 'kept':\n        globals()[name] = 1\n        return 1\n"
    "    raise AttributeError(name)",
    "refused, and there by a star": {
        "": "from .a import *\ndef __getattr__(name):\n    if name in ('kept', 'gone'):\n        raise AttributeError",
        "a.py": "kept = 1",
    },
    "a factory of __getattr__": {
        "": "from .a import getattr_for\n__getattr__ = getattr_for(__name__)",
        "a.py": FACTORY,
    },
    "a factory, as the last resort": {
        "": "from .a import getattr_for\nold = getattr_for(__name__)\ndef __getattr__(name):\n    return old(name)",
        "a.py": FACTORY,
    },
    "a stub": {"": "globals()['ke' + 'pt'] = 1", "__init__.pyi": "kept: int", "a.py": "def gone():\n    pass"},
    "stars in a circle": {"": "from .a import *", "a.py": "from .b import *", "b.py": "from .a import *\nkept = 1"},
}
# Each has `kept`, and does not spell it out where it is bound.
HIDDEN = {
    "a computed key": "globals()['KEPT'.lower()] = 1",
    "a function's name": "import os\nglobals().update({n[:2] + 'pt': 1 for n in ['keen']})",
    "a registry": "def f():\n    g = globals()\n    for n in map(str.lower, ['KEPT']):\n        g[n] = 1\nf()",
    "a method's locals": "class C:\n    def load(self):\n        kept = 1\n"
    "        for name, value in locals().items():\n            globals()[name] = value\nC().load()",
    "generated code": {
        "": "from . import a\n_globals = globals()\na.build(b'kept', _globals)",
        "a.py": "def build(data, into):\n    into[data.decode()] = 1",
    },
    "setattr on itself": "import sys\nsetattr(sys.modules[__name__], 'KEPT'.lower(), 1)",
    "setattr by its full name": "import sys\nsetattr(sys.modules['provider'], 'KEPT'.lower(), 1)",
    "its own __dict__": "import sys\nme = sys.modules[__name__]\ndef f():\n    me.__dict__['KEPT'.lower()] = 1\nf()",
    "exec": "exec('ke' 'pt = 1')",
    "an enum": "import enum, sys\nclass Mode(enum.Enum):\n    kept = 1\nfor item in Mode:\n"
    "    setattr(sys.modules[__name__], item.name, 1)",
    "a decorator of classes": {"": "from .a import fill\n@fill\nclass Kep:\n    pass", "a.py": SETTER},
    "a decorator under another name": {
        "": "from .a import fill as other\n@other\nclass C:\n    pass",
        "a.py": "import sys\ndef fill(c):\n    for n in ['kept']:\n        setattr(sys.modules[c.__module__], n, 1)",
    },
    "its caller's frame": {"": "from .a import alias\n@alias\ndef ke():\n    pass", "a.py": FRAME},
    "setattr from elsewhere": {"": "from . import a", "a.py": "import provider\nsetattr(provider, 'kept', 1)"},
    "assigned from elsewhere": {"": "from . import a", "a.py": "import provider\nx = provider.kept = 1"},
    "an import hook": {"": "from . import a", "a.py": HOOK + "vars(sys.modules['provider'])['KEPT'.lower()] = 1"},
    "all, by a decorator": {
        "": "from .a import *",
        "a.py": "from .b import export\n__all__ = ['export']\n@export\ndef kept():\n    pass",
        "b.py": EXPORT,
    },
    "another's all, set here": {
        "": "from . import a\na.__all__ = dir(a)[-1:]\nfrom .a import *",
        "a.py": "__all__ = ['a']\nkept = a = 1",
    },
    "a table with computed keys": lazy("T = {'x'} | {f'{word}pt' for word in ['ke']}"),
    "a table with another's all": {
        "": lazy("from . import a\nT = ['x'] + a.__all__"),
        "a.py": "__all__ = ['KEPT'.lower()]",
    },
    "a table that is filled later": {
        "": lazy("T = {}") + "\nfrom . import a",
        "a.py": "from . import T\nT['kept'] = 1",
    },
    "refused at times": "def __getattr__(name):\n    if name == 'kept' and not name:\n        raise AttributeError\n"
    "    if name == 'kept':\n        return 1\n    raise AttributeError",
    "a shim that its stub leaves out": {
        "": "from . import a\ndef __getattr__(name):\n    return getattr(a, name)",
        "__init__.pyi": "x: int",
        "a.py": "kept = 1",
    },
    "another module in its place": {
        "": "import importlib, sys\nsys.modules[__name__] = importlib.import_module('provider.a')",
        "__init__.pyi": "x: int",
        "a.py": "globals()['KEPT'.lower()] = 1",
    },
}


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(files):
        files = files if isinstance(files, dict) else {"": files}
        paths = {f"provider/{name or '__init__.py'}": text for name, text in files.items()}
        (tmp_path / "provider").mkdir(exist_ok=True)
        for path, text in paths.items():
            (tmp_path / path).write_bytes(text if isinstance(text, bytes) else dedent(text).encode() + b"\n")
        monkeypatch.syspath_prepend(tmp_path)
        disk = DiskObjects(Database(tmp_path / "cache"))
        return InstalledPackage(tmp_path, Metadata("provider", "1.0", None, (), ()), paths, disk)

    yield install
    for name in [name for name in sys.modules if name.partition(".")[0] == "provider"]:
        del sys.modules[name]


def really_has(name, module="provider"):
    importlib.import_module(module)
    return hasattr(sys.modules[module], name)


@pytest.mark.parametrize("kind", SEEN)
def test_both_a_name_and_its_absence_are_seen(install, kind):
    namespace = Namespace([install(SEEN[kind])])
    assert really_has("kept")
    assert not really_has("gone")
    assert namespace.find("provider:kept").presence is Presence.PRESENT
    assert namespace.find("provider:gone").presence <= Presence.UNSEEN


@pytest.mark.parametrize("kind", HIDDEN)
def test_a_name_that_is_made_out_of_sight_is_not_called_absent(install, kind):
    namespace = Namespace([install(HIDDEN[kind])])
    assert really_has("kept")
    assert namespace.find("provider:kept").presence >= Presence.MAYBE


def test_a_builtin_is_not_in_a_computed_all(install):
    files = {
        "": "from .a import *",
        "a.py": "from builtins import float\nx = 1\n__all__ = []\n__all__.append(chr(120))",
    }
    namespace = Namespace([install(files)])
    assert really_has("x")
    assert not really_has("float")
    assert namespace.find("provider:x").presence is Presence.PRESENT
    assert namespace.find("provider:float").presence <= Presence.UNSEEN


def test_a_stub_alone_can_be_left_out_of_the_evidence(install):
    package = install(SEEN["a stub"])
    assert Namespace([package], stubs=False).find("provider:kept").presence is Presence.MAYBE


FILL = 'void fill(PyObject *m) { PyModule_AddIntConstant(m, "kept", 1); }'
MODULE = """
    #include <Python.h>
    void fill(PyObject *);
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "fast"};
    PyMODINIT_FUNC PyInit_fast(void) { PyObject *m = PyModule_Create(&definition); fill(m); return m; }
"""


@pytest.mark.parametrize("is_thin", [False, True])
def test_a_compiled_module_may_leave_its_names_to_a_library(install, tmp_path, is_thin):
    headers = Path(sysconfig.get_path("include"))
    if sys.platform != "linux" or not shutil.which("cc") or not (headers / "Python.h").exists():
        pytest.skip("needs Linux, a C compiler and Python's headers")

    def compiled(name, source, *options):
        command = ["cc", "-shared", "-fPIC", f"-I{headers}", "-o", name, "-xc", "-", *options]
        subprocess.run(command, input=source, text=True, cwd=tmp_path, check=True)
        return {name: (tmp_path / name).read_bytes()}

    if is_thin:
        files = compiled("libfill.so", f"#include <Python.h>\n{FILL}")
        files |= compiled("fast.so", MODULE, "-L.", "-lfill", "-Wl,-rpath,$ORIGIN")
    else:
        files = compiled("fast.so", MODULE + FILL)
    namespace = Namespace([install({"": ""} | files)])
    assert really_has("kept", "provider.fast")
    assert not really_has("vanished", "provider.fast")
    found = [namespace.find(f"provider.fast:{name}").presence for name in ("kept", "vanished")]
    assert found == ([Presence.MAYBE] * 2 if is_thin else [Presence.PRESENT, Presence.UNSEEN])


def test_a_cython_module_has_the_names_in_its_string_table(install):
    if sys.platform != "linux" or not shutil.which("cc") or not importlib.util.find_spec("Cython"):
        pytest.skip("needs Linux, a C compiler and Cython")
    source = "cpdef enum:\n    LEAF = 1\n" + "".join(f"def kept_{number}(argument): pass\n" for number in range(12))
    module = cythonized("provider.table", source, {})
    namespace = Namespace([install({"": "", f"table{SUFFIX}": module})])
    for name in ("LEAF", "kept_11", "vanished"):
        presence = namespace.find(f"provider.table:{name}").presence
        assert presence is (Presence.PRESENT if really_has(name, "provider.table") else Presence.UNSEEN)


LARGE = 200_000  # bytes. Work that grew with the square of this would take far too long
HOSTILE = {
    "nested brackets": "x = " + "[" * 5000 + "]" * 5000,
    "nested blocks": "".join(" " * depth + "if globals():\n" for depth in range(600)) + " " * 600 + "pass",
    "a long chain": "globals()" + ".a" * 20_000,
    "a long sum": "__all__ = ['a']" + " + ['a']" * 5000,
    "many stars": "".join(f"from .m{number} import *\n" for number in range(3000)),
    "a star of itself": "from . import *\nimport provider as me",
    "a list that grows": "__all__ = []\n" + "".join(f"__all__.append('n{number}')\n" for number in range(4000)),
    "bad bytes": b"\xff\xfe\0x = '\xe9'\n\x80",
    **{
        f"a line of {piece}": "def f():\n    a.f_globals; " + piece * (LARGE // len(piece))
        for piece in ("sys.modules[", "setattr(", "a[", "__path__:", "global ", "=(a", "'a", "x.a ", "modules[ ")
    },
}


@pytest.mark.parametrize("kind", HOSTILE)
def test_hostile_code_is_read_soon_and_with_no_traceback(install, kind):
    package, start = install(HOSTILE[kind]), time.process_time()
    assert package.fact(ModuleNames, "provider").kind == "source"
    assert package.fact(Words).is_known
    assert Namespace([package]).find("provider:me.me.me.gone").presence is not Presence.PRESENT
    assert time.process_time() - start < 10
