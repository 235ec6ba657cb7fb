"""The Python names that an sdist takes, and a dependency that left its code to another project."""

import pytest

from kit import real
from kit.wheels import metadata, sdist, tree, wheel

OLD = "from lib import old\n"
LIBS = [wheel("lib", str(n), {"lib/__init__.py": "old = 1" if n < 3 else "new = 1"}) for n in (1, 2, 3, 4)]
LAYOUTS = {
    "flat": ("", {"app/__init__.py": OLD}, "app"),
    "src": ("src", {"src/app/__init__.py": "from . import core", "src/app/core.py": OLD}, "app"),
    "one file": ("", {"app.py": OLD}, "app"),
    "another name": ("lib", {"lib/tool/__init__.py": OLD, "lib/app.egg-info/top_level.txt": "tool\n"}, "tool"),
}


def source(version, files):
    return sdist("app", version, files={"PKG-INFO": metadata("app", version, ["lib"]), **files})


@pytest.mark.parametrize(("root", "files", "module"), LAYOUTS.values(), ids=LAYOUTS)
def test_an_sdist_holds_its_provider_back(index, lock, tmp_path, root, files, module):
    index.add(*LIBS, source("1", files))
    assert lock("app").pins == {"app": "1", "lib": "2"}
    for release, error in ((LIBS[1], None), (LIBS[3], "ImportError")):
        site = real.unpack([release], tree(tmp_path / release.version, files) / root)
        assert (real.python(f"import {module}", site) or "").partition(":")[0] == (error or "")


def test_what_an_sdist_does_not_install_moves_nothing(index, lock):
    files = {"app/__init__.py": "import _built\nfrom . import _version", "setup.py": OLD, "tools/__init__.py": OLD}
    index.add(*LIBS, source("1", files))
    outcome = lock("app")
    assert (outcome.pins, "warning" in outcome.err) == ({"app": "1", "lib": "4"}, False)


def test_older_sdists_are_not_run_to_escape_a_name(index, lock):
    index.add(*LIBS, source("1", {"app/__init__.py": ""}), source("2", {"app/__init__.py": OLD}))
    outcome = lock("app\nlib>2")
    assert (outcome.code, "lib.old" in outcome.err) == (1, True)


def test_a_dependency_goes_back_to_before_it_left_its_code_to_another(index, lock):
    index.add(
        wheel("lib", "1", {"lib/__init__.py": "", "lib/parts.py": ""}),
        wheel("lib", "2", {}, ["libcore"]),
        wheel("libcore", "2", {"lib/__init__.py": "new = 1"}),
        wheel("app", "1", {"app/__init__.py": "import lib.parts"}, ["lib"]),
    )
    outcome = lock("app")
    assert outcome.pins == {"app": "1", "lib": "1"}
    assert outcome.runs("import app")
