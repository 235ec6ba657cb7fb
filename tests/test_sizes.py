"""Very large metadata and modules. A limit may cost precision, and never turns a fault into a pass."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.metadata import parse_email

from abisolve.facts.extract.syntax import parse_source
from abisolve.formats.archives.metadata import parse_fields
from kit.native import SUFFIX, library, module
from kit.torches import extension, torch
from kit.wheels import metadata, sdist, wheel

TABLE = "TABLE = [" + "1," * 100_000 + "]\n"
UNPARSED = {"many tokens": TABLE, "3 MiB": "#" * (3 << 20) + "\n" + TABLE, "newer syntax": "a $ b\n"}
UNREAD = {"9 MiB": "#" * (9 << 20) + "\n"}
PADDING = UNPARSED | UNREAD
BROKEN = {"uses": "absent", "needs": ["libown.so"], "rpath": "$ORIGIN"}
LINES = ["Name: a", "version:1", "Requires-Dist: b", "License: c", " d", "\tName: e", "no colon", "", "From f", ":g"]


@given(st.lists(st.tuples(st.sampled_from(LINES), st.sampled_from(["\n", "\r\n", "\r"])), max_size=8))
def test_fields_are_found_as_packaging_finds_them(lines):
    def needed(fields):
        values = [fields.get("name"), fields.get("version"), *fields.get("requires_dist", ())]
        return [value and value.split() for value in values]

    text = "".join(line + end for line, end in lines)
    assert needed(parse_fields(text.encode())) == needed(parse_email(text)[0])


@pytest.mark.parametrize("kind", ["wheel", "sdist"])
def test_a_requirement_after_many_other_headers_counts(index, lock, kind):
    headers = ["Classifier: " + "x" * 1000] * 17_000 + ["Requires-Dist: helper"]
    files = {"PKG-INFO": metadata("demo", "1.0", headers=headers)}
    index.add(wheel("demo", headers=headers) if kind == "wheel" else sdist("demo", files=files), wheel("helper"))
    assert [*lock("demo").pins] == ["demo", "helper"]


def test_more_requirements_than_the_limit(index, refused):
    index.add(wheel("demo", headers=["Provides-Extra: " + "x" * 1000] * 1100))
    assert "larger than the limit of 1 MiB" in refused(2, "demo")


def test_a_module_of_too_many_tokens_is_not_parsed():
    assert parse_source(TABLE.encode()) is None


@pytest.fixture
def loads_broken(index, lock):
    """Whether `import demo` is taken to load an object that does not link. If not, the object is only lost."""

    def run(code):
        files = {
            "demo/__init__.py": f"from . import _good\n{code}",
            f"demo/_good{SUFFIX}": module("_good"),
            "demo/helper.py": "def load():\n    from .sub import _ext",
            "demo/sub/__init__.py": "",
            "demo/sub/libown.so": library("libown.so"),
            f"demo/sub/_ext{SUFFIX}": module(**BROKEN),
        }
        index.add(wheel("demo", files=files))
        outcome = lock("demo")
        assert outcome.code == 1 or "lost: " in outcome.err
        return outcome.code == 1

    return run


@pytest.mark.parametrize("padding", PADDING)
@pytest.mark.parametrize("code", ["from .sub import _ext", "from .helper import load\nload()"])
def test_what_an_unparsed_module_imports_counts_as_loaded(loads_broken, padding, code):
    assert loads_broken(PADDING[padding] + code)


@pytest.mark.parametrize("padding", UNPARSED)
def test_what_an_unparsed_module_does_not_name_stays_optional(loads_broken, padding):
    assert not loads_broken(PADDING[padding])


@pytest.mark.parametrize("padding", PADDING)
def test_a_library_that_an_unparsed_module_opens_is_judged(index, lock, padding):
    files = {"demo/__init__.py": PADDING[padding] + "import ctypes\nctypes.CDLL(here + '/deep/libuser.so')"}
    files["demo/deep/libown.so"] = library("libown.so")
    files["demo/deep/libuser.so"] = library("libuser.so", **BROKEN)
    index.add(wheel("demo", files=files))
    assert lock("demo").code == 1


def test_an_unparsed_module_that_imports_a_module_for_another_python(check):
    files = {"demo/__init__.py": TABLE + "from . import _ext", "demo/_ext.cpython-36m-x86_64-linux-gnu.so": module()}
    assert check([wheel("demo", files=files)]).code == 1


def test_an_unparsed_module_still_tells_of_its_build(check):
    gate = 'def f():\n    if torch.__version__ >= "2.9":\n        warn("incompatible")\n'
    demo = extension("demo", "1.0", "_ZN2at3addEv", files={"demo/extension.py": TABLE + gate + TABLE})
    assert "says that it is not for torch 2.9 or later" in check([demo, torch("2.9.0", "_ZN2at3addEv")]).err
