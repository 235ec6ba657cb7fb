"""What reaches a build: the cut-off, build constraints, the project's indexes, and uv's settings for builds."""

import pytest
from test_stated_requirements import DYNAMIC_INFO

from kit.environments import Environment
from kit.managers import Project
from kit.wheels import buildable, sdist, tree, wheel

PROJECT = '[project]\nname = "app"\nversion = "1"\ndependencies = ["demo"]\n[tool.uv]\n'


def tool(version, **more):
    return wheel("tool", version, {"tool.py": f"version = {version!r}"}, **more)


def demo(prelude, requires=("tool",), name="demo", more=None):
    files = buildable(name, prelude=prelude)
    files["pyproject.toml"] = files["pyproject.toml"].replace("requires = []", f"requires = {list(requires)}")
    return sdist(name, files=files | (more or {}), upload_time="2020-01-01T00:00:00Z")


NEEDS_OLD_TOOL = "import tool; assert tool.version == '1.0', 'it got tool ' + tool.version"


@pytest.fixture
def two_tools(index):
    index.add(tool("1.0", upload_time="2020-01-01T00:00:00Z"), tool("2.0", upload_time="2024-01-01T00:00:00Z"))
    index.add(demo(NEEDS_OLD_TOOL))
    tree(".", {"limits.txt": "tool<2"})


@pytest.mark.parametrize("options", [["--exclude-newer", "2023-03-01"], ["--build-constraint", "limits.txt"]])
def test_an_option_reaches_the_build_and_the_key_of_its_metadata(two_tools, lock, options):
    assert lock("demo", *options).pins == {"demo": "1.0"}
    assert "it got tool 2.0" in lock("demo").err


def test_pips_build_constraints_hold(two_tools, lock, monkeypatch):
    monkeypatch.setenv("PIP_BUILD_CONSTRAINT", "limits.txt")
    assert lock("demo").pins == {"demo": "1.0"}


def test_uvs_build_constraints_hold_for_an_install(two_tools, install):
    environment = Environment("env")
    with open("env/pyvenv.cfg", "a") as config:
        config.write("uv = 0.13\n")
    tree(".", {"uv.toml": 'build-constraint-dependencies = ["tool<2"]'})
    outcome = install(environment, "demo")
    assert outcome.code == 0, outcome.err


def test_build_requirements_that_cannot_be_met_are_named(two_tools, lock):
    tree(".", {"limits.txt": "tool>2"})
    outcome = lock("demo", "--build-constraint", "limits.txt")
    assert (outcome.code, "tool>2 (limits.txt:1)" in outcome.err) == (2, True), outcome.err


def test_a_missing_file_of_build_constraints_is_refused(index, lock):
    index.add(wheel("tool"))
    assert lock("tool", "--build-constraint", "absent.txt").code == 2


def test_a_projects_settings_and_indexes_reach_its_builds(index, servers, abisolve):
    private = servers()
    private.add(tool("1.0"), tool("2.0"))
    index.add(tool("1.5"), demo(f"{NEEDS_OLD_TOOL}; import os; assert os.environ['MODE'] == 'lean'", requires=()))
    settings = (
        'build-constraint-dependencies = ["tool<2"]\nextra-build-dependencies = { Demo = ["tool"] }\n'
        f'extra-build-variables = {{ demo = {{ MODE = "lean" }} }}\nindex = [{{ url = "{private.url}" }}]\n'
    )
    outcome = abisolve("lock", tree(".", {"pyproject.toml": PROJECT + settings}) / "pyproject.toml", "--verify")
    assert outcome.code == 0, outcome.err
    tree(".", {"pyproject.toml": PROJECT + settings.replace("lean", "full")})
    assert "AssertionError" in abisolve("lock", "pyproject.toml").err


def test_they_reach_the_trial_of_a_managers_lock(index, servers, abisolve, monkeypatch):
    private = servers()
    private.add(tool("1.0"), tool("2.0"))
    index.add(demo(NEEDS_OLD_TOOL, requires=(), more={"PKG-INFO": DYNAMIC_INFO}), tool("1.5"))
    settings = '[tool.uv]\nbuild-constraint-dependencies = ["tool<2"]\nextra-build-dependencies.demo = ["tool"]\n'
    Project("uv", index, monkeypatch).write("demo", more=f'{settings}index = [{{ url = "{private.url}" }}]\n')
    for command in (["fix", "--verify"], ["verify", "uv.lock"]):
        outcome = abisolve(*command)
        assert outcome.code == 0, outcome.err


def test_a_trial_builds_against_the_locked_release_if_asked(index, abisolve):
    index.add(tool("1.0"), tool("2.0"), demo(NEEDS_OLD_TOOL, more={"PKG-INFO": wheel("demo").metadata}))
    settings = 'extra-build-dependencies.demo = [{ requirement = "tool", match-runtime = true }]'
    tree(".", {"pyproject.toml": PROJECT.replace('"demo"', '"demo", "tool<2"') + settings})
    outcome = abisolve("lock", "pyproject.toml", "--verify")
    assert outcome.code == 0, outcome.err


def test_a_later_build_requirement_replaces_an_earlier_choice(index, lock):
    index.add(tool("1.0"), tool("2.0"))
    hooks = (
        "def get_requires_for_build_wheel(_): return ['tool<2']\nimport sys\n"
        f"if 'get_requires' not in sys.argv[1]: {NEEDS_OLD_TOOL}"
    )
    index.add(demo(hooks))
    assert lock("demo").pins == {"demo": "1.0"}


def test_one_package_is_built_without_isolation(index, abisolve):
    index.add(demo(NEEDS_OLD_TOOL, requires=()))
    tree(".", {"pyproject.toml": PROJECT + 'no-build-isolation-package = ["demo"]'})
    outcome = abisolve("lock", "pyproject.toml", "--python", Environment("env", tool("1.0")).python)
    assert outcome.code == 0, outcome.err


@pytest.mark.parametrize(
    "setting",
    ["extra-build-dependencies = 1", "extra-build-dependencies.demo = [{}]", "extra-build-variables.demo.A = 1"],
)
def test_a_malformed_setting_is_named(index, abisolve, setting):
    outcome = abisolve("lock", tree(".", {"pyproject.toml": PROJECT + setting}) / "pyproject.toml")
    assert (outcome.code, "extra-build-" in outcome.err, "pyproject.toml" in outcome.err) == (2, True, True)


def test_a_framework_behind_a_build_requirement_is_not_fetched(index, lock):
    index.add(wheel("tool"), wheel("helper", requires=["torch"]))
    index.add(demo("raise SystemExit", ["helper"], more={"PKG-INFO": DYNAMIC_INFO}))
    assert "taken as stated, since its build needs torch" in lock("demo").text


def test_a_build_requirement_may_be_an_sdist(index, lock):
    index.add(demo("", (), name="tool"), demo("from importlib.metadata import version; version('tool')"))
    assert lock("demo").pins == {"demo": "1.0"}


def test_builds_that_need_each_other_are_refused(index, lock):
    index.add(demo("", ["demo"], name="tool"), demo(""))
    assert "demo needs tool needs demo" in lock("demo").err
