"""A decorator's arguments are a need. A real call, or a real import, is the judge."""

import random
from contextlib import suppress

import pytest

from abisolve.facts.extract.names.signatures import Signature
from kit.wheels import wheel

TWO = "def wrap(old, new, level=2):\n    return lambda function: function\n"
THREE = TWO.replace("(old", "(kind, old")
USE = '@wrap("a",\n      "b")\ndef f(): pass\n'
DIRECT = f"from lib import wrap\n{USE}"


def dist(name, version, files):
    files = {"__init__": files} if isinstance(files, str) else files
    paths = {f"{name}/{module}.py": code for module, code in files.items()}
    return wheel(name, version, paths, ["lib"] * (name == "app"), upload_time=f"202{version}-01-01T00:00:00Z")


def reexported(code):
    return {"__init__": "from ._impl import (\n    wrap,\n)", "_impl": code}


@pytest.mark.parametrize(
    ("app", "before", "after"),
    [
        (DIRECT, TWO, THREE),
        (DIRECT, reexported(TWO), reexported(THREE)),
        ({"__init__": f"from .compat import wrap\n{USE}", "compat": "from lib import wrap"}, TWO, THREE),
        (
            "import lib\nclass A:\n    @lib.wrap(1, 2, level=3)\n    @staticmethod\n    def f(): pass",
            TWO,
            TWO.replace("level", "depth"),
        ),
    ],
)
def test_a_provider_is_held_where_it_takes_the_arguments(index, lock, app, before, after):
    index.add(dist("lib", "1", before), dist("app", "2", app), dist("lib", "3", before), dist("lib", "4", after))
    with pytest.raises(AssertionError, match="TypeError: wrap"):
        lock("app", "--no-abi").runs("import app")
    outcome = lock("app", "--upgrade")
    assert (outcome.pins["lib"], outcome.runs("import app")) == ("3", True)
    assert "needs lib.wrap(_,_" in outcome.text


@pytest.mark.parametrize(
    ("app", "after"),
    [
        (DIRECT, f"def legacy(f):\n    return lambda *given: f(0, *given)\n@legacy\n{THREE}"),
        (DIRECT, f"import functools\n{THREE}wrap = functools.partial(wrap, 0)"),
        (DIRECT, {"__init__": f"{THREE}from ._old import *", "_old": TWO}),
        (DIRECT, f"if False:\n    {THREE.replace('    ', '        ')}else:\n    wrap = lambda *_: id"),
        (f"from lib import wrap\nimport functools\nwrap = functools.partial(wrap, 0)\n{USE}", THREE),
        ("from lib import wrap\n@wrap(*'abc'[:wrap.__code__.co_argcount - 1])\ndef f(): pass", THREE),
        ("from lib import wrap\nclass A:\n    if not wrap:\n        @wrap(1, 2)\n        def f(): pass", THREE),
        (f"import lib\nlib.wrap = lambda *_: id\n{DIRECT}", THREE),
    ],
)
def test_nothing_moves_where_the_call_works(index, lock, app, after):
    index.add(dist("lib", "1", TWO), dist("app", "2", app), dist("lib", "4", after))
    outcome = lock("app")
    assert (outcome.pins["lib"], outcome.runs("import app")) == ("4", True)


def test_a_signature_accepts_what_python_does():
    chance, tried = random.Random(0), 0
    for _ in range(3000):
        parameters = [name + chance.choice(("", "=")) for name in "abcd" if chance.random() < 0.7]
        for mark in ("/", chance.choice(("*", "*rest"))):
            if chance.random() < 0.4:
                parameters.insert(chance.randint(0, len(parameters)), mark)
        parameters += ["**more"] * (chance.random() < 0.3)
        count, keywords = chance.randint(0, 4), {key for key in ("a", "b", "c", "d", "rest") if chance.random() < 0.25}
        with suppress(SyntaxError):
            function, works = eval(f"lambda {', '.join(parameters).replace('=', '=0')}: True"), False
            with suppress(TypeError):
                works = function(*range(count), **dict.fromkeys(keywords))
            assert Signature(tuple(parameters)).accepts(count, keywords) == works, (parameters, count, keywords)
            tried += works
    assert tried > 100
