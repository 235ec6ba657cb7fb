"""Trials of conda locks and of pixi's, and for another Python than the one that runs abisolve."""

from pathlib import Path

import pytest
from test_trials import OLD_NAME, USES_IT, app, history

from abisolve.targets.installed_pythons import installed_pythons
from kit.channels import SITE, Channel, conda, isolate, project, real_python
from kit.managers import Project
from kit.wheels import package

OLD_MINOR = min((minor for minor, path in installed_pythons() if "shims" not in path and 7 <= minor < 10), default=0)


def conda_history():
    """A `base` that drops a name in 3.0, and a `tool` of the day of 1.0 that needs it."""
    activation = {"etc/conda/activate.d/base.sh": "export BASE_DATA=$CONDA_PREFIX"}
    for number in (1, 2, 3):
        code = {f"{SITE}/base/__init__.py": OLD_NAME if number < 3 else "# it is gone"}
        base = project("base", f"{number}.0", None, code | activation, conda_name="py-base")
        base.record["timestamp"] = (31 + number) * 365 * 86_400_000
        yield base
    code = {f"{SITE}/tool/__init__.py": f"{USES_IT}\nimport os\nos.environ['BASE_DATA']"}
    tool = project("tool", "1.0", None, code, ["py-base"])
    tool.record["timestamp"] = 32 * 366 * 86_400_000
    yield from (tool, real_python(), conda("pip"))


@pytest.mark.parametrize(("specs", "holder"), [("tool", "tool"), ("py-base, pip: [app]", "app")])
def test_a_conda_package_is_held_back(index, abisolve, monkeypatch, tmp_path, specs, holder):
    isolate(monkeypatch, tmp_path, index)
    Channel(index).add(*conda_history())
    index.add(app(year=1))
    Path("environment.yml").write_text(f"channels: [main]\ndependencies: [{specs}]")
    assert abisolve("lock").code == 0
    assert "cannot import name 'triu'" in abisolve("verify", "conda-lock.yml").out
    outcome = abisolve("lock", "--verify")
    assert f"moved: base 2.0 (not 3.0), held by {holder} 1.0" in outcome.err, outcome.err
    mended = Path("conda-lock.yml").read_text()
    assert (abisolve("lock").code, Path("conda-lock.yml").read_text()) == (0, mended)


def test_a_conda_package_gets_a_bound_in_a_project_of_pixi(index, abisolve, monkeypatch):
    pixi = Project("pixi", index, monkeypatch)
    Channel(index).add(*conda_history())
    pixi.manifest.write_text(f'{pixi.pixi_workspace()}[dependencies]\ntool = "*"\n')
    pixi.run("lock")
    assert "cannot import name 'triu'" in abisolve("verify", "pixi.lock").out
    outcome = abisolve("fix", "--verify")
    assert (outcome.code, 'py-base = "<3"' in pixi.manifest.read_text()) == (0, True), outcome.err
    assert "py-base-2.0" in pixi.lock.read_text()


@pytest.mark.skipif(not OLD_MINOR, reason="this machine has no old Python")
def test_another_python_of_this_machine(index, lock, abisolve):
    checks = f"import sys\nassert sys.version_info[1] == {OLD_MINOR}\n{USES_IT}"
    index.add(*history("base", 2, 1), app(checks, year=1))
    assert lock("app", "--verify", f"--python-version=3.{OLD_MINOR}").pins["base"] == "1.0"
    # The pins are those of the patch release that runs them.
    lines = [f"base=={pin}; python_full_version {sign} '3.{OLD_MINOR}.0'" for pin, sign in ((1, ">"), (2, "=="))]
    Path("pins.txt").write_text("\n".join([*lines, "app==1.0"]))
    assert abisolve("verify", "pins.txt", f"--python-version=3.{OLD_MINOR}").code == 0


def test_a_target_that_this_machine_cannot_run(index, refused):
    index.add(package("app"))
    assert "a trial needs CPython 3.29, and none was found" in refused(2, "app", "--verify", "--python-version=3.29")
    assert "this lock is for win_amd64" in refused(2, "app", "--verify", "--platform=win_amd64")
