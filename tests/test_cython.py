"""What Cython modules take from one another. Each verdict is compared with a real import."""

import platform
import random
from contextlib import suppress

import pytest

from abisolve.facts.extract.cython import cimports, exports
from abisolve.formats.binary.machine_code import read_code
from abisolve.formats.binary.random_access import MemoryImage
from abisolve.model.errors import CorruptError
from kit import real
from kit.cython import HEADERS, RELEASES, cythonized
from kit.native import SUFFIX
from kit.wheels import package, sdist, wheel

pytestmark = [
    pytest.mark.skipif(not (HEADERS / "Python.h").exists(), reason="Python.h is not installed"),
    pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 code is read"),
]

BOX = "cdef class Box:\n    cdef double a, b, c\n"
ADD = "cdef int add(int a, int b)\n"
HALF = "cdef double half(double x)\n"
# Enough text for Cython to compress its strings.
PROSE = "".join(f"text_{n} = 'this sentence is here to be compressed, number {n}'\n" for n in range(30))
API = BOX + ADD + HALF
CHANGES = {
    "same": (API, None),
    "grown": (API.replace("b, c", "b, c, d") + "cdef int more()\n", None),
    "shrunk": (API.replace("a, b, c", "a"), "was compiled for a core._api.Box of 40 bytes, and in core 1.0 it has 24"),
    "no type": (ADD + HALF, "imports the type core._api.Box through Cython, which core 1.0 lacks"),
    "longer name": (API.replace("half", "half_of"), "imports half from core._api through Cython"),
    "signature": (API.replace("double x", "float x"), "another signature for half than `double (double)`"),
    "no functions": (BOX, "which core 1.0 does not export"),
}


def provider(api=API, version="1.0", name="core", release="", flags=("-O2",)):
    bodies = [f"{line}\n    pass" if "class" in line else f"{line}: return 0" for line in api.splitlines()]
    source = "\n".join(body for body in bodies if "class" in body or "(" in body) + "\n" + PROSE
    ext = cythonized(f"{name}._api", source, {f"{name}._api": api}, release, flags)
    return wheel(name, version, {f"{name}/__init__.py": "", f"{name}/_api{SUFFIX}": ext})


def extension(api=API, name="user._ext", of="core", release="", flags=("-O2",), use="add(1, 2) + half(box.a)"):
    source = f"from {of}._api cimport *\ndef f(Box box): return {use}\n{PROSE}"
    return cythonized(name, source, {f"{of}._api": api}, release, flags)


def user(requires=("core",), **more):
    return package("user", ext=extension(**more), requires=requires)


@pytest.fixture
def compare(check, tmp_path):
    def run(dists, message, code="import user"):
        error = real.python(code, real.unpack(dists, tmp_path / "site"))
        outcome = check(dists)
        assert (outcome.code, error is None) == (1 if message else 0, not message), (error, outcome.out)
        assert (message or "") in outcome.out

    return run


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_provider(compare, change, release):
    api, message = CHANGES[change]
    compare([user(release=release), provider(api, release=release)], message)


@pytest.mark.parametrize(
    "flags",
    [
        "-O0",
        "-O3 -fno-plt -fcf-protection -DCYTHON_COMPRESS_STRINGS=0",
        "-Os -DCYTHON_COMPRESS_STRINGS=1 -DCYTHON_USE_TYPE_SPECS=1",
    ],
)
@pytest.mark.parametrize("change", ["same", "shrunk", "longer name"])
def test_other_ways_to_compile(compare, change, flags):
    (api, message), flags = CHANGES[change], tuple(flags.split())
    compare([user(flags=flags), provider(api, flags=flags)], message)


@pytest.mark.parametrize("release", RELEASES)
def test_fused_functions_have_brackets_in_their_names(compare, release):
    api = API + "ctypedef fused real:\n    float\n    long long\ncdef real norm(real x)\n"
    ext = user(api=api, release=release, use="add(1, 2) + half(box.a) + norm(<float>1) + norm(<long long>1)")
    compare([ext, provider(api, release=release)], None)


def test_no_name_is_spared_the_check(compare):
    api, message = CHANGES["shrunk"]
    famous = package("pandas", ext=extension(name="pandas._ext"), requires=["core"])
    compare([famous, provider(api)], message, "import pandas")


def test_a_module_that_was_removed(compare):
    compare([user(), wheel("core")], "imports core._api as it starts, which core 1.0 lacks")


def test_a_python_module_may_stand_for_one_that_was_moved(compare):
    moved = cythonized("core._new", "cdef class Box: pass", {"core._new": BOX})
    files = {"core/__init__.py": "", "core/_api.py": "from ._new import Box", f"core/_new{SUFFIX}": moved}
    compare([user(api=BOX, use="box.a"), wheel("core", files=files)], None)


def test_a_module_may_take_over_the_api_of_another(compare):
    source = "from other import _api\nfrom other._api import Box\n__pyx_capi__ = _api.__pyx_capi__"
    files = {"core/__init__.py": "", f"core/_api{SUFFIX}": cythonized("core._api", source, {})}
    compare([user(), wheel("core", files=files), provider(name="other")], None)


@pytest.mark.parametrize(("change", "message"), [("same", None), ("shrunk", "was compiled for a core._api.Box")])
def test_of_several_numbered_builds_one_must_fit(compare, change, message):
    files = {
        "user/__init__.py": "from .v2 import _ext",
        f"user/v1/_ext{SUFFIX}": extension(API.replace("b, c", "b, c, d")),
        f"user/v2/_ext{SUFFIX}": extension(),
    }
    compare([wheel("user", files=files, requires=["core"]), provider(CHANGES[change][0])], message)


def test_the_provider_is_held_at_the_newest_release_that_fits(index, lock):
    changes = ["same", "grown", "signature", "longer name", "shrunk"]
    index.add(user(), *(provider(CHANGES[change][0], f"{n}.0") for n, change in enumerate(changes, 1)))
    outcome = lock("user")
    assert outcome.pins["core"] == "2.0"
    assert outcome.runs("import user")


def test_a_crawled_index_spares_the_wheels(index, lock, abisolve, tmp_path):
    index.add(user(), provider(), provider(CHANGES["shrunk"][0], "2.0"))
    assert abisolve("crawl", "user", "core").code == 0
    assert abisolve("index", "export", "index").code == 0
    index.log.clear()
    index.side_files = True
    assert lock("user", "--cache-dir", tmp_path / "empty", "--symbol-index", "index").pins["core"] == "1.0"
    assert not [request for request in index.log if request.path.endswith(".whl")]


def test_a_project_is_never_guessed_from_a_module(index, refused):
    index.add(user(requires=()), provider())
    assert "imports core._api as it starts, and none of the packages has it" in refused(1, "user")
    assert not [request for request in index.log if "core" in request.path]


@pytest.mark.parametrize("has_it", [True, False])
def test_a_module_of_a_namespace_package_must_be_in_one_of_its_parts(compare, has_it):
    api = cythonized("core._api", BOX.split("\n")[0] + "\n    pass\n", {"core._api": BOX})
    parts = [wheel("core-base", files={"core/base.py": "x = 1"}), wheel("core-api", files={f"core/_api{SUFFIX}": api})]
    dists = [user(requires=["core-base"], api=BOX, use="box.a"), *parts[: 1 + has_it]]
    compare(dists, None if has_it else "imports core._api as it starts, and none of the packages has it")


def test_a_project_that_is_known_to_have_the_module_is_added(index, lock):
    index.add(user(requires=(), of="cysignals"), provider(name="cysignals"))
    outcome = lock("user")
    assert "added cysignals" in outcome.err
    assert outcome.runs("import user")


@pytest.mark.parametrize("code", ["", "try:\n    from . import _ext\nexcept ImportError:\n    pass"])
def test_an_optional_extension_needs_nothing(compare, code):
    compare([wheel("user", files={"user/__init__.py": f"x = 1\n{code}", f"user/_ext{SUFFIX}": extension()})], None)


def test_an_sdist_may_have_the_module(index, lock):
    index.add(user(requires=()), sdist("anything"))
    assert lock("user\nanything").code == 0


def test_damaged_modules_are_read_without_an_error():
    chance, whole = random.Random(1), extension()
    for _ in range(150):
        data = bytearray(whole)
        for _ in range(chance.choice([5, 50, 500])):
            data[chance.randrange(len(data))] = chance.choice([0, 255, chance.randrange(256)])
        with suppress(CorruptError):
            [code] = read_code(MemoryImage(bytes(data)))
            list(cimports._Reader("", code).cimports(lambda module: True))
            exports._read(code, "user._ext")
