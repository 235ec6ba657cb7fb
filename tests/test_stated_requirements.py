"""Where the requirements of an sdist or a source tree come from: its files, or a build on the target's Python."""

import os
import sys
from pathlib import Path

import pytest
from test_builder import repository

from abisolve.environment.building.descriptions import describe_folder
from abisolve.targets.installed_pythons import installed_pythons
from kit.environments import Environment
from kit.wheels import buildable, sdist, tree, wheel

OLD_INFO = "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n"
DYNAMIC_INFO = "Metadata-Version: 2.4\nName: demo\nVersion: 1.0\nRequires-Dist: tool\nDynamic: requires-dist\n"
MUST_NOT_RUN = "raise SystemExit('it ran')\n"
DECLARED = '[build-system]\nrequires = ["setuptools", "Torch>=2"]\n'
AS_STATED = "its requirements are taken as stated, since"


@pytest.mark.parametrize(
    "files",
    [
        {"PKG-INFO": DYNAMIC_INFO, "setup.py": MUST_NOT_RUN + "import torch"},
        {"PKG-INFO": DYNAMIC_INFO, "setup.py": MUST_NOT_RUN, "pyproject.toml": DECLARED},
        {"PKG-INFO": DYNAMIC_INFO, "setup.py": MUST_NOT_RUN + "setup(setup_requires=['tensorflow-cpu'])"},
        {"PKG-INFO": DYNAMIC_INFO, "setup.py": MUST_NOT_RUN + "def ops():\n  import torch.utils\n", "ops.cpp": ""},
        {
            "PKG-INFO": OLD_INFO,
            "setup.py": MUST_NOT_RUN + "from tensorflow import sysconfig",
            "vendored/other.egg-info/requires.txt": "absent",
            "src/demo.egg-info/requires.txt": 'tool\n\n[:python_version < "3"]\nabsent\n\n[test]\nabsent\n',
        },
    ],
)
def test_a_build_that_needs_a_framework_is_not_run(index, lock, abisolve, files):
    index.add(wheel("tool"), sdist("demo", files=files))
    outcome = lock("demo")
    assert outcome.pins == {"demo": "1.0", "tool": "1.0"}, outcome.err
    assert f"{AS_STATED} its build needs t" in outcome.text
    assert all(words in outcome.err for words in ("demo 1.0 is still to be compiled", "--build", "install -r"))
    assert abisolve("check", tree(".", {"kept.txt": outcome.text}) / "kept.txt").code == 0


def test_a_framework_of_the_users_rules_counts(index, lock):
    index.add(wheel("tool"), sdist("demo", files={"PKG-INFO": DYNAMIC_INFO, "setup.py": MUST_NOT_RUN + "import eng"}))
    tree(".", {"rules.toml": 'format = 1\n[[package]]\nnames = ["engine"]\nbuild-imports = ["eng"]\n'})
    assert f"{AS_STATED} its build needs engine" in lock("demo", "--rules", "rules.toml").text


def test_a_framework_that_only_the_build_reveals_counts(index, lock):
    index.add(
        wheel("tool"), sdist("demo", files=buildable("demo", prelude="import torch") | {"PKG-INFO": DYNAMIC_INFO})
    )
    assert f"{AS_STATED} its build needs torch" in lock("demo").text


def test_a_pure_package_that_tries_an_import_is_built(index, lock):
    files = buildable("demo", ["other"]) | {"PKG-INFO": DYNAMIC_INFO, "setup.py": "try: import torch\nexcept: pass"}
    files["flit_core.py"] = files.pop("backend.py")
    files["pyproject.toml"] = files["pyproject.toml"].replace('"backend"', '"flit_core"')
    index.add(wheel("other"), sdist("demo", files=files))
    assert lock("demo").pins == {"demo": "1.0", "other": "1.0"}


def test_a_build_without_isolation_uses_the_installed_framework(index, lock):
    files = buildable("demo", ["other"]) | {"PKG-INFO": DYNAMIC_INFO, "setup.py": "import torch"}
    index.add(wheel("other"), sdist("demo", files=files))
    python = Environment("env", wheel("torch")).python
    assert lock("demo", "--no-build-isolation", "--python", python).pins == {"demo": "1.0", "other": "1.0"}


@pytest.mark.parametrize(("info", "code"), [(DYNAMIC_INFO, 0), (OLD_INFO, 2)])
def test_a_failed_build_stops_a_lock_only_where_it_stops_uv(index, lock, info, code):
    index.add(wheel("tool"), sdist("demo", files=buildable("demo", prelude=MUST_NOT_RUN) | {"PKG-INFO": info}))
    outcome = lock("demo")
    assert (outcome.code, "it ran" in outcome.err) == (code, True), outcome.err


def test_a_failed_build_is_not_vouched_for(index, lock):
    files = {"PKG-INFO": DYNAMIC_INFO, "flit_core.py": MUST_NOT_RUN}
    files["pyproject.toml"] = buildable("demo")["pyproject.toml"].replace('"backend"', '"flit_core"')
    index.add(wheel("tool"), sdist("demo", files=files))
    assert "the full log: " in lock("demo").err
    assert lock("demo", "--strict").code == 1


def test_a_well_known_module_is_supplied_with_a_warning(index, lock):
    prelude = "try: import six\nexcept ImportError: raise RuntimeError('please install it')"
    index.add(wheel("six", files={"six.py": ""}), sdist("demo", files=buildable("demo", prelude=prelude)))
    for is_built in (True, False):
        outcome = lock("demo", *["-v"] * (not is_built))
        assert (outcome.pins, "building demo" in outcome.err) == ({"demo": "1.0"}, is_built)
        assert "its build needs six and does not say so" in outcome.text


def test_a_folder_that_states_nothing_gets_the_environments_framework(index, lock):
    index.add(wheel("tool"))
    tree("demo", buildable("demo", ["tool"], prelude="import torch") | {"setup.py": "import torch"})
    refused = lock("./demo")
    assert (refused.code, "Give --python an environment that has torch" in refused.err) == (2, True)
    outcome = lock("./demo", "--python", Environment("env", wheel("torch", files={"torch.py": ""})).python)
    assert "tool==1.0" in outcome.text, outcome.err


def test_a_repository_states_its_requirements_in_setup_py(index, lock):
    script = "import torch\nsetup(name='demo', version=get_version(), install_requires=['tool>=1'])"
    url, commit = repository({"setup.py": script, "demo/__init__.py": "__version__ = '0.6'"})
    index.add(wheel("tool"))
    outcome = lock(f"demo @ git+{url}")
    assert (commit in outcome.text, "tool==1.0" in outcome.text) == (True, True), outcome.err
    assert "demo 0.6 is still to be compiled against torch" in outcome.err


@pytest.mark.parametrize(
    ("files", "requires"),
    [
        ({"setup.py": "setup(name='demo')"}, ()),
        ({"setup.py": "N = 'demo'\nprint(N)\nsetup(name=N, packages=[N], install_requires='a')"}, ("a",)),
        ({"setup.py": "needs = ['a']\nsetup(name='demo', install_requires=needs)"}, ("a",)),
        ({"setup.py": "needs = ['a']\nif x: needs += ['b']\nsetup(name='demo', install_requires=needs)"}, None),
        ({"setup.py": "setup(name='demo', install_requires=['a', f'b=={v}'])"}, None),
        ({"setup.py": "setup(name='demo', install_requires=['a'] + more)"}, None),
        ({"setup.py": "setup(name='demo', **more)"}, None),
        ({"setup.py": "setup(name='demo', extras_require={'X': ['a'], 'y': f()})"}, ("a ; extra == 'x'",)),
        ({"setup.py": "setup()", "setup.cfg": "[metadata]\nname=demo\n[options]\ninstall_requires=\n a\n"}, ("a",)),
        ({"setup.py": "setup()", "setup.cfg": "[metadata]\nname=demo\n[options]\ninstall_requires=file: r\n"}, None),
        ({"pyproject.toml": "[project]\nname='demo'\ndynamic=['version']\ndependencies=['a']"}, ("a",)),
        ({"pyproject.toml": "[project]\nname='demo'\ndynamic=['dependencies']", "setup.py": "setup()"}, None),
    ],
)
def test_what_a_folder_states(files, requires):
    stated = describe_folder(tree("demo", files)).stated
    assert (stated and stated.requires) == requires


def by_version():
    """An sdist that states one requirement, and whose build gives another, named after the Python that runs it."""
    backend = (
        "import os, sys\ndef prepare_metadata_for_build_wheel(folder, config_settings=None):\n"
        "    os.mkdir(folder + '/demo-1.0.dist-info')\n"
        f"    text = {OLD_INFO!r} + 'Requires-Dist: for3%d' % sys.version_info[1]\n"
        "    open(folder + '/demo-1.0.dist-info/METADATA', 'w').write(text)\n    return 'demo-1.0.dist-info'\n"
    )
    return sdist("demo", files=buildable("demo") | {"backend.py": backend, "PKG-INFO": DYNAMIC_INFO})


def test_without_the_targets_python_the_requirements_are_as_stated(index, lock):
    index.add(wheel("tool"), by_version())
    outcome = lock("demo", "--python-version", "3.29")
    assert outcome.pins == {"demo": "1.0", "tool": "1.0"}
    assert f"{AS_STATED} no Python 3.29 is here" in outcome.err


# Looked for before a test gets a home folder of its own.
OLD_PYTHON = next((path for minor, path in installed_pythons() if minor == 9 and "shims" not in path), None)


@pytest.mark.skipif(not OLD_PYTHON, reason="it needs a Python 3.9")
def test_each_target_gets_the_metadata_of_its_python(index, lock, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(OLD_PYTHON).parent), prepend=os.pathsep)
    ours = f"for3{sys.version_info[1]}"
    index.add(wheel("for39"), wheel(ours), by_version())
    assert lock("demo").pins.keys() == {"demo", ours}
    assert lock("demo", "--python-version", "3.9").pins.keys() == {"demo", "for39"}
    assert lock("demo", "--python", OLD_PYTHON, "--cache-dir", "other").pins.keys() == {"demo", "for39"}
