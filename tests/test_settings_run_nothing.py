"""A folder's files alone make a command that only looks run no code."""

import sys
from pathlib import Path

import pytest

from kit.environments import Environment
from kit.wheels import package

MARK = "open({!r}, 'w')"


@pytest.fixture
def ran(index, tmp_path):
    index.add(package("app", before=MARK.format(str(tmp_path / "imported"))))
    Path("requirements.in").write_text("app\n")
    return lambda: {name for name in ("imported", "checked", "program") if (tmp_path / name).exists()}


def settings(text):
    Path("pyproject.toml").write_text(f"[tool.abisolve]\n{text}\n")


def program(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(f'#!/bin/sh\ntouch {Path.cwd()}/program\nexec {sys.executable} "$@"\n')
    Path(path).chmod(0o755)


@pytest.mark.parametrize(
    ("key", "command"),
    [
        ("verify", "lock --dry-run"),
        ("verify-with", "lock --check"),
        ("verify", "lock -n --config=pyproject.toml"),
        ("verify-with", "install -n app --python=env"),
    ],
)
def test_a_setting_starts_no_trial_and_says_so(abisolve, ran, tmp_path, key, command):
    Environment("env")
    settings("verify = true" if key == "verify" else f'verify-with = "{MARK.format(str(tmp_path / "checked"))}"')
    assert f"pyproject.toml:2: nothing is verified, in spite of `{key}`" in abisolve(*command.split()).err
    assert ran() == set()


@pytest.mark.parametrize("options", [[], ["--dry-run", "--verify"]])
def test_the_check_of_the_settings_runs_when_it_is_asked_for(abisolve, ran, tmp_path, options):
    settings(f'verify-with = "{MARK.format(str(tmp_path / "checked"))}"')
    assert abisolve("lock", *options).err.startswith("pyproject.toml:2: `verify-with` runs its code")
    assert ran() == {"imported", "checked"}


@pytest.mark.parametrize("name", ["./tools/python", "tools/python", "touch"])
def test_the_setting_python_names_no_program_of_the_folder(abisolve, ran, name):
    program("tools/python")
    settings(f'python = "{name}"')
    outcome = abisolve("lock", "--check")
    assert (outcome.code, "pyproject.toml:2: " in outcome.err, ran()) == (2, True, set())


def test_a_command_that_writes_runs_that_program_and_says_so(abisolve, ran):
    program("tools/python")
    settings('python = "tools/python"')
    assert (abisolve("check", "requirements.in").code, ran()) == (2, set())
    assert (abisolve("lock").err.startswith("pyproject.toml:2: `python` runs "), ran()) == (True, {"program"})


def test_check_passes_on_a_lock_that_the_settings_had_mended(index, lock):
    index.add(package("base", "1.0"), package("base", "2.0", before="1/0"))
    index.add(package("app", before="import base, six", requires=["base"]), package("six"))
    settings("verify = true")
    assert lock("app").pins == {"app": "1.0", "base": "1.0", "six": "1.0"}
    assert lock("app", "--check").code == 0


def test_it_may_name_a_real_environment(abisolve, ran):
    Environment("env")
    settings('python = "env"')
    assert abisolve("lock", "--dry-run").code == 0


def test_the_program_in_a_folders_venv_is_not_run(abisolve, ran):
    Environment(".venv").python.unlink()
    program(".venv/bin/python")
    assert "from the environment .venv" in abisolve("lock").err
    program("tools/python3")
    Path(".venv/pyvenv.cfg").write_text(f"home = {Path.cwd()}/tools\n")
    assert "; .venv is passed over" in abisolve("lock", "-o-").err
    assert ran() == set()
