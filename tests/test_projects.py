"""pyproject.toml as a source, and as a settings file."""

from pathlib import Path

import pytest

from kit import real
from kit.wheels import buildable, tree, wheel

PROJECT = """
[project]
name = "Own"
dynamic = ["version"]
dependencies = ["alpha", "absent ; python_version < '3'"]

[project.optional-dependencies]
Fast = ["beta"]
all = ["own[fast]", "gamma"]

[dependency-groups]
test = ["delta<2"]
dev = [{include-group = "test"}, "own[fast]"]
"""


@pytest.fixture(autouse=True)
def _projects(index):
    index.add(*(wheel(name, number) for name in ("alpha", "beta", "gamma", "delta") for number in ("1.0", "2.0")))


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ("", "alpha"),
        ("pyproject.toml --extra fast", "alpha beta"),
        ("--extra all", "alpha beta gamma"),
        ("--all-extras", "alpha beta gamma"),
        ("--group test", "delta"),
        ("--group pyproject.toml:dev", "alpha beta delta"),
        ("pyproject.toml --group Test", "alpha delta"),
    ],
)
def test_extras_and_groups(abisolve, options, names):
    Path("pyproject.toml").write_text(PROJECT)
    outcome = abisolve("lock", *options.split())
    assert list(outcome.pins) == names.split()
    assert ("# via Own (pyproject.toml)" in outcome.text) == ("alpha" in names)


def test_requirements_that_only_a_build_knows(abisolve):
    tree(".", buildable("own", ["alpha", "beta ; python_version > '3' and extra == 'fast'"]))
    assert list(abisolve("lock").pins) == ["alpha"]
    assert list(abisolve("lock", "--extra=fast").pins) == ["alpha", "beta"]


@pytest.mark.parametrize(
    ("old", "new", "option", "message"),
    [
        ('"beta"', '"beta>>1"', "", "pyproject.toml:8: malformed requirement"),
        ('["beta"]', '"beta"', "", "pyproject.toml:8: Fast must be a list of strings"),
        ("name =", "name", "", "pyproject.toml:3: "),
        ("", "", "--extra=slow", "no extra named slow; the extras are fast and all"),
        ("", "", "--group=docs", "no dependency group named docs; it has test and dev"),
        ('"delta<2"', '{include-group = "dev"}', "--group=dev", "Cyclic"),
        ('"delta<2"', '"delta<<2"', "--group=dev", "pyproject.toml:12: malformed requirement"),
        ("[dep", "[tool.abisolve]\nstrcit = true\n[dep", "", "pyproject.toml:12: strcit is not an option"),
        ("[dep", "[tool.abisolve]\nstrict = 'yes'\n[dep", "", "strict must be true or false"),
        ("[dep", "[tool.abisolve]\npython-version = 3.10\n[dep", "", "python-version must be a string"),
    ],
)
def test_a_bad_project(abisolve, old, new, option, message):
    Path("pyproject.toml").write_text(PROJECT.replace(old, new, 1))
    outcome = abisolve("lock", *option.split())
    assert (outcome.code, message in outcome.err) == (2, True), outcome.err


@pytest.mark.parametrize("table", ["tool.abisolve", "tool.pip-tools", "tool.pip-tools.compile"])
def test_settings_give_way_to_the_command_line(lock, table):
    settings = f"[{table}]\nconstraint = ['limits.txt']\nno-header = true\nannotation_style = 'line'\n"
    tree(".", {"pyproject.toml": settings, "limits.txt": "alpha<2", "none.txt": ""})
    outcome = lock("alpha")
    assert outcome.pins == {"alpha": "1.0"}
    assert outcome.text.startswith("--index-url")
    assert "# via -c limits.txt, -r requirements.in" in outcome.text
    assert lock("alpha", "-U", "--header").text.startswith("# Locked")
    assert lock("alpha", "-U", "-c", "none.txt").pins == lock("alpha", "-U", "--no-config").pins == {"alpha": "2.0"}


def test_paths_in_settings_are_relative_to_their_file(abisolve):
    settings = "[tool.abisolve]\nconstraint = ['limits.txt']\n"
    tree("sub", {"pyproject.toml": PROJECT + settings, "limits.txt": "alpha<2"})
    assert abisolve("lock", "sub/pyproject.toml").code == 0
    assert "alpha==1.0" in Path("sub/requirements.txt").read_text()


def test_a_typed_interpreter_replaces_the_target_of_the_settings(abisolve, lock):
    lock("alpha")
    python = real.environment(Path.cwd() / "env", "requirements.txt")
    Path("pyproject.toml").write_text("[tool.abisolve]\npython-version = '3.9'\n")
    assert abisolve("check", "--python", python).code == 0
    assert abisolve("verify", "--python", python, "--python-version=3.9").code == 2


def test_a_file_of_tool_settings_is_no_source(abisolve):
    Path("pyproject.toml").write_text("[tool.ruff]\n")
    assert "there is no requirements.in" in abisolve("lock").err


def test_a_suffix_in_capitals(abisolve):
    Path("PYPROJECT.TOML").write_text(PROJECT)
    assert list(abisolve("lock", "PYPROJECT.TOML").pins) == ["alpha"]


def test_our_table_counts_beside_the_file_of_pip_tools(index, lock):
    index.add(wheel("app", requires=["base"]), wheel("base"))
    Path(".pip-tools.toml").write_text("[tool.pip-tools]\nannotate = false")
    Path("pyproject.toml").write_text("[tool.abisolve]\nheader = false")
    assert "#" not in lock("app").text
    Path("pyproject.toml").write_text("[tool.pip-tools]\nheader = false")
    assert lock("app").text.startswith("#")
