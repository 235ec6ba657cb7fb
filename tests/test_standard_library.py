"""The table of what the standard library has dropped, against the Python that runs the tests."""

import pkgutil
import sys
import warnings

import pytest
import stdlibs

from abisolve.data.standard_library import DROPPED, dropped_in

# These have dropped internals that were added after 3.11, and the table does not say when a name came.
WITH_LATE_NAMES = ("collections.heapq", "dis.", "opcode.", "pathlib.", "importlib.metadata.")
NOT_ALWAYS_BUILT = ("crypt", "msilib", "nis", "ossaudiodev", "spwd", "sqlite3", "tkinter", "turtle")


def imports(dotted: str) -> bool:
    with warnings.catch_warnings(action="ignore"):
        try:
            pkgutil.resolve_name(dotted)
        except (ImportError, AttributeError):
            return False
    return True


def test_what_this_python_has_dropped_is_absent():
    gone = [name for name, minor in DROPPED.items() if minor <= sys.version_info.minor]
    assert len(gone) > 100
    # setuptools puts its own distutils in the place of Python's
    assert [name for name in gone if not name.startswith("distutils") and imports(name)] == []


def test_what_a_later_python_drops_is_present():
    skipped = (*WITH_LATE_NAMES, *(module for module in NOT_ALWAYS_BUILT if not imports(module)))
    later = [name for name, minor in DROPPED.items() if minor > sys.version_info.minor]
    assert [name for name in later if not name.startswith(skipped) and not imports(name)] == []


def test_the_top_level_modules_agree_with_stdlibs():
    for name, minor in DROPPED.items():
        if "." not in name:
            assert name in stdlibs.stdlib_module_names(f"3.{minor - 1}") - stdlibs.stdlib_module_names(f"3.{minor}")


def test_no_name_is_listed_below_a_module_that_went_no_later():
    assert all(dropped_in(name) == (name, minor) for name, minor in DROPPED.items())


@pytest.mark.parametrize(
    ("dotted", "expected"),
    [
        ("imp", ("imp", 12)),
        ("distutils.version.LooseVersion", ("distutils", 12)),
        ("collections.Mapping.register", ("collections.Mapping", 10)),  # served by __getattr__
        ("inspect.getargspec", ("inspect.getargspec", 11)),
        ("asyncio.coroutine", ("asyncio.coroutine", 11)),
        ("cgi.escape", ("cgi.escape", 8)),
        ("cgi.FieldStorage", ("cgi", 13)),
        ("ast.Num", ("ast.Num", 14)),
        ("msilib", ("msilib", 13)),  # Windows only
        ("collections.abc.Mapping", None),
        ("importlib", None),
        ("importlib.resources.read_text", None),
        ("os.memfd_create", None),  # some builds lack it
        ("pathlib.fnmatch", None),  # an import of pathlib's
        ("", None),
    ],
)
def test_dropped_in(dotted, expected):
    assert dropped_in(dotted) == expected
