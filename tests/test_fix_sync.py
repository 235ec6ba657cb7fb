"""`fix --sync`, which brings a project's environment up to its lock."""

import shlex
import shutil
import sys
from pathlib import Path

import pytest

from kit.channels import Channel, isolate, split_core
from kit.environments import Environment
from kit.managers import Project
from kit.wheels import addon, core, tree, wheel


@pytest.fixture(params=["uv", "pip"])
def broken(request, cores, monkeypatch):
    """A function that gives a project an environment, in which addon does not import."""
    cores.add(addon("1.0", "core_b"))
    if request.param == "uv":
        Project("uv", cores, monkeypatch).write("addon", more="[tool.uv]\n")
    else:
        Path("requirements.txt").write_text("addon\n")
    return lambda *more: Environment(".venv", addon("1.0", "core_b"), core("4.0", "core_c"), *more)


def test_the_environment_is_mended_and_keeps_what_the_user_put_there(broken, abisolve):
    environment = broken(wheel("mine"))
    assert "up to it: `abisolve fix --sync`, or `" in abisolve("fix").err
    assert "core_b" in environment.error("import addon")
    assert "replace core 4.0 with 3.0" in abisolve("fix", "--sync").out
    assert environment.error("import addon, mine") is None


def test_a_package_of_the_users_that_would_break_stops_it(broken, abisolve):
    environment = broken(addon("1.0", "core_c", "mine"))
    before, outcome = environment.versions, abisolve("fix", "--sync")
    assert (outcome.code, "only --sync has failed" in outcome.err, environment.versions) == (1, True, before)


def test_the_way_past_an_own_build_is_a_command_that_takes_the_option(cores, abisolve):
    Path("requirements.txt").write_text("core<4\n")
    Environment(".venv", core("4.0+mine", "core_c"))
    said = abisolve("fix", "--sync").err
    assert said.count("the target is") == 1
    assert abisolve(*shlex.split(said.partition("run `abisolve ")[2].partition("`")[0])).code == 0


@pytest.mark.parametrize(("folder", "path"), [("app/.venv", "app/requirements.txt"), (".venv", "app"), ("env", "app")])
def test_the_environment_of_a_requirements_file_is_found(abisolve, folder, path):
    tree(".", {"app/requirements.txt": ""})
    folder = Environment(Path("app", folder) if folder == "env" else folder).folder
    assert f"synced {folder.absolute()} with" in abisolve("fix", "--sync", path).out


def test_uv_does_not_get_to_replace_the_users_own_build(cores, abisolve, monkeypatch):
    Project("uv", cores, monkeypatch).write("core", more="[tool.uv]\n")
    environment = Environment(".venv", core("4.0+mine", "core_c"))
    outcome = abisolve("fix", "--sync")
    assert (outcome.code, "your own build" in outcome.err, environment.versions) == (1, True, {"core": "4.0+mine"})


@pytest.mark.parametrize(
    ("option", "message"),
    [(f"--python={sys.base_prefix}", "which --sync never changes"), ("--check", "cannot go with --check")],
)
def test_what_cannot_be_synced_is_refused_before_any_change(cores, abisolve, option, message):
    Path("requirements.txt").write_text("core\n")
    outcome = abisolve("fix", "--sync", option)
    assert (outcome.code, message in outcome.err) == (2, True)


@pytest.mark.skipif(not shutil.which("micromamba"), reason="micromamba is not on the PATH")
def test_the_conda_environment_that_a_file_names_is_made_and_then_updated(cores, abisolve, monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path / "home", cores)
    monkeypatch.setenv("MAMBA_ROOT_PREFIX", str(tmp_path / "root"))
    Channel(cores).add(split_core("3.0", "core_b")[0], split_core("4.0", "core_c")[0])
    for version in ("4.0", "3.0"):
        text = f"name: own\nchannels: [{cores.root}/main]\ndependencies: [libcore={version}]\n"
        Path("environment.yml").write_text(text)
        assert abisolve("fix", "--sync").out == f"synced {tmp_path}/root/envs/own with environment.yml\n"
        assert Path(f"root/envs/own/conda-meta/libcore-{version}-0.json").is_file()
