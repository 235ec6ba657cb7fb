"""pylock.toml, uv.lock and pip's report."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.pylock import Pylock
from uv import find_uv_bin

from kit import real
from kit.wheels import addon, buildable, core, sdist, tree, wheel

DATA = Path(__file__).parent / "data"


@pytest.mark.parametrize("installer", ["pip", "uv"])
@pytest.mark.parametrize("output", ["out/pylock.toml", "requirements.txt"])
def test_installers_get_exactly_the_checked_files(cores, lock, installer, output):
    chosen = [core("5.0", "core_b", build="1"), addon("2.0", "core_b"), wheel("local"), wheel("flat", renamed="1.0+x")]
    cores.add(*chosen[:2], core("5.0", "core_c", build="2"))
    Path("out").mkdir()
    lines = f"addon\n{chosen[2].save(Path('wheels'))}\nflat\n-f {cores.flat_page(chosen[3])}"
    assert lock(lines, "-o", output).code == 0
    site = real.install(installer, output, Path.cwd() / "site", "--no-deps")
    assert [real.holds(site, dist) for dist in chosen] == [True] * 4
    assert real.python("import addon", site) is None


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_pylock_holds_hashes_beside_a_folder(index, lock, installer):
    index.add(sdist("source", files=buildable("source")), wheel("helper"))
    tree("own", buildable("own", ["helper", "source"]))
    assert "--no-require-hashes" in lock("./own", "--format=pylock").err
    packages = Pylock.from_dict(tomllib.loads(Path("pylock.toml").read_text())).packages
    assert [bool(packages[0].wheels[0].hashes), packages[1].directory.path, bool(packages[2].sdist)] == [1, "own", 1]
    options = ["--no-deps", "--no-require-hashes"] if installer == "pip" else []
    site = real.install(installer, "pylock.toml", Path.cwd() / "site", *options)
    assert real.python("import own, helper, source", site) is None


def test_a_pylock_has_the_evidence_and_keeps_its_pins(cores, lock, abisolve):
    cores.add(addon("2.0", "core_b"))
    lock("addon", "-o", "pylock.toml")
    text = Path("pylock.toml").read_text()
    document = tomllib.loads(text)
    assert document["tool"]["abisolve"]["links"] == "checked 3 shared objects: all link"
    evidence = document["packages"][1]["tool"]["abisolve"]
    assert (evidence["linking"], evidence["notes"][0][:27]) == (2, "held by addon 2.0: not 4.0,")
    cores.add(core("3.5", "core_b"))
    assert lock("addon", "-o", "pylock.toml", "--check").code == abisolve("check", "pylock.toml").code == 0
    lock("addon", "-o", "pylock.toml", "--no-abi", "-U")
    assert abisolve("check", "pylock.toml").code == 1


@pytest.mark.parametrize("name", ["lock-1.txt", "pylock.one.toml"])
def test_a_lock_of_format_1_still_opens(cores, lock, name):
    cores.add(addon("2.0", "core_b"))
    Path(name).write_bytes((DATA / name).read_bytes())
    packages = lock("addon", "-o", name, "--json").json["packages"]
    assert (packages[1]["version"], packages[1]["notes"]) == ("2.0", ["held by addon 2.0: a note that is kept"])


def test_a_name_that_installers_would_not_read(refused):
    assert "name it pylock.toml" in refused(2, "demo", "-o", "lock.toml")


def test_a_uv_lock_is_judged_as_uv_would_sync_it(cores, abisolve):
    cores.add(addon("2.0", "core_b"), wheel("elsewhere"))
    Path("pyproject.toml").write_text(
        '[project]\nname = "own"\nversion = "1"\n'
        f'requires-python = "==3.{sys.version_info.minor}.*"\n'
        """dependencies = ["core", "elsewhere ; sys_platform == 'win32'"]\n"""
        'optional-dependencies = {fast = ["addon"]}\n'
    )
    command = [find_uv_bin(), "lock", "--no-cache", "--no-config", "-p", sys.executable, "--default-index", cores.url]
    subprocess.run(command, check=True, capture_output=True)
    assert {entry["distribution"] for entry in abisolve("check", "uv.lock", "--json").json["objects"]} == {"core"}
    outcome = abisolve("check", "uv.lock", "--extra=fast")
    assert (outcome.code, "core_b" in outcome.out) == (1, True)
    assert "no extra named slow" in abisolve("check", "uv.lock", "--extra=slow").err


@pytest.mark.parametrize(("version", "code"), [("3.0", 0), ("4.0", 1)])
def test_a_plan_is_judged_on_top_of_its_environment(cores, lock, abisolve, version, code):
    cores.add(addon("2.0", "core_b"))
    lock(f"core=={version}")
    python = real.environment(Path.cwd() / "env", "requirements.txt")
    plan = [sys.executable, "-m", "pip", "--python", python, "install", "--dry-run", "--report=plan.json", "addon"]
    subprocess.run(plan, check=True, capture_output=True)
    assert abisolve("check", "plan.json", "--python", python).code == code
    assert "unknown: core: it is needed and not in the plan" in abisolve("check", "plan.json").err


@pytest.mark.parametrize("name", ["pylock.toml", "uv.lock", "plan.json"])
@pytest.mark.parametrize("text", ["", "version = 1\npackage = 3", '{"install": [1]}', "[[packages]]\nname = 1"])
def test_a_damaged_file_is_named(abisolve, name, text):
    Path(name).write_text(text)
    outcome = abisolve("check", name)
    assert (outcome.code, name in outcome.err) == (2, True)


def test_another_tools_lock_is_not_overwritten(refused):
    assert "does not write uv.lock" in refused(2, "demo", "-o", "uv.lock")


def test_pins_that_lack_the_dependency_with_the_library(cores, abisolve):
    cores.add(addon("2.0", "core_b"))
    Path("pins.txt").write_text("addon==2.0")
    outcome = abisolve("check", "pins.txt")
    assert (outcome.code, "core, which it requires, is not among the packages" in outcome.out) == (1, True)
