"""A new project manager is one folder and one row, and a request that needs none imports none."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from abisolve import managers
from abisolve.data.project_managers import TOOLS, Tool
from kit.managers import bounds, judged
from kit.wheels import addon

FOLDER = {
    "__init__.py": "",
    "manifest.py": """
from abisolve.files.inputs.manifest import ToolTable
from abisolve.files.inputs.requirements import parse_line

class MANIFEST(ToolTable):
    name, title = "toy", "Toy"
    states_dependencies = True

    def by_extra(self):
        return {"": [parse_line(text, self.place(text)) for text in self.strings_at("tool", "toy", "needs")]}
""",
    "lock.py": """
from abisolve.managers.project_lock import ProjectLock, as_release
from abisolve.model.lock import LockedPin, StoredLock

class LOCK(ProjectLock):
    name = "toy"

    def read(self, choice):
        return StoredLock([LockedPin(name, version, source="") for name, version in self.document["pins"].items()])

    def releases(self):
        return [as_release(pin, "") for pin in self.read(None).pins]
""",
    "manager.py": """
from abisolve.managers.base import Manager
from abisolve.managers.toy.lock import LOCK

class MANAGER(Manager):
    name, lock_class = "toy", LOCK
    lock_command, upgrade_command, check_command = ["lock"], ["lock"], ["check"]
""",
}
# The manager's program. It takes the newest core that the dependency groups allow, whether or not that links.
PROGRAM = """
import pathlib, sys, tomllib
from packaging.requirements import Requirement

groups = tomllib.loads(pathlib.Path("pyproject.toml").read_text()).get("dependency-groups", {})
limits = [Requirement(text).specifier for texts in groups.values() for text in texts]
core = max(version for version in ("3.0", "4.0") if all(version in limit for limit in limits))
lock, text = pathlib.Path("pins.lock"), f'[pins]\\naddon = "1.0"\\ncore = "{core}"\\n'
sys.exit(lock.read_text() != text if sys.argv[1] == "check" else not lock.write_text(text))
"""


@pytest.fixture
def toy(cores, tmp_path, monkeypatch):
    cores.add(addon("1.0", "core_b"))
    Path("code/toy").mkdir(parents=True)
    for name, text in FOLDER.items():
        Path("code/toy", name).write_text(text)
    Path("bin").mkdir()
    Path("bin/toy").write_text(f"#!{sys.executable}{PROGRAM}")
    Path("bin/toy").chmod(0o755)
    Path("pyproject.toml").write_text('[tool.toy]\nneeds = ["addon"]\n')
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    monkeypatch.setattr(managers, "__path__", [*managers.__path__, str(tmp_path / "code")])
    TOOLS.append(Tool("toy", "Toy", "pins.lock", replaces_project=True))
    yield
    TOOLS.pop()
    for name in [name for name in sys.modules if name.startswith("abisolve.managers.toy")]:
        del sys.modules[name]


def test_lock_reads_the_manifest_of_a_new_manager(toy, abisolve):
    assert abisolve("lock").pins == {"addon": "1.0", "core": "3.0"}
    assert "abisolve does not write pins.lock" in abisolve("lock", "-o", "pins.lock").err
    Path("pyproject.toml").write_text('[tool.toy]\nneeds = "addon"\n')
    assert "pyproject.toml:2: needs must be a list of strings" in abisolve("lock").err


def test_check_and_fix_serve_the_lock_of_a_new_manager(toy, abisolve):
    subprocess.run(["toy", "lock"], check=True)
    outcome = abisolve("check", "pins.lock")
    assert (outcome.code, "to mend it: abisolve fix pins.lock" in outcome.out) == (1, True)
    assert bounds(abisolve("fix", "--json")) == {"core<4": "added"}
    assert '"core<4",  # abisolve(' in Path("pyproject.toml").read_text()
    assert judged(abisolve("fix", "--check", "--json")) == {"addon": "1.0", "core": "3.0"}
    assert abisolve("check", "pins.lock").code == 0
    Path("pins.lock").write_text("version = 1\n")
    assert "pins.lock is not a pins.lock: it lacks the key 'pins'" in abisolve("check", "pins.lock").err


def test_locking_a_requirements_file_imports_no_manager(cores):
    Path("requirements.in").write_text("core\n")
    code = "import sys; from abisolve.cli import main; assert not main(['lock', '-q']); print(*sys.modules)"
    for _ in ("new", "again"):
        modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
        assert [name for name in modules if name.startswith("abisolve.managers.")] == []
