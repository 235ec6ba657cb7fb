"""`fix` on a lock in which a release has no file for the target."""

import pytest

from kit.channels import VERSION
from kit.managers import Project, bounds
from kit.wheels import addon, wheel

WINDOWS = "py3-none-win_amd64"


@pytest.fixture
def uv(cores, monkeypatch):
    return Project("uv", cores, monkeypatch)


@pytest.mark.parametrize("name", ["uv", "poetry"])
def test_such_a_release_gets_a_bound_and_the_rest_is_mended(cores, monkeypatch, abisolve, name):
    cores.add(addon("1.0", "core_b"), wheel("voice", "1.0"), wheel("voice", "2.0", tag=WINDOWS))
    project = Project(name, cores, monkeypatch)
    project.write("addon", "voice")
    assert bounds(abisolve("fix", project.lock, "--json")) == {"core<4": "added", "voice<2": "added"}
    assert ", no-file): held by the target: voice 2.0 has no file for CPython" in project.manifest.read_text()
    assert project.import_error("import addon, voice") is None


def test_the_bound_stays_until_the_next_release_has_a_file(uv, abisolve):
    uv.index.add(wheel("voice", "1.0"), wheel("voice", "2.0", tag=WINDOWS))
    uv.write("voice")
    original = uv.manifest.read_text()
    uv.run("lock")
    assert "`abisolve fix` finds a release that has one" in abisolve("check", "uv.lock").err
    outcome = abisolve("fix", "--check", "--json")
    assert (bounds(outcome, 1), "voice 2.0 cannot be installed" in outcome.err) == ({"voice<2": "added"}, True)
    abisolve("fix")
    assert bounds(abisolve("fix", "--check", "--json")) == {"voice<2": "kept"}
    uv.index.add(wheel("voice", "3.0"))
    assert (bounds(abisolve("fix", "--json")), uv.manifest.read_text()) == ({"voice<2": "removed"}, original)


@pytest.mark.parametrize("newer", ["voice", "app"])
def test_an_old_pin_is_upgraded(uv, abisolve, newer):
    uv.index.add(wheel("app", requires=["voice"]), wheel("voice", tag=WINDOWS))
    uv.write("app")
    uv.run("lock")
    uv.index.add(wheel(newer, "2.0"))
    assert (bounds(abisolve("fix", "--json")), uv.import_error("import app")) == ({}, None)


def test_where_no_release_has_a_file_its_user_goes_back(uv, abisolve):
    uv.index.add(wheel("app", "1.0"), wheel("app", "2.0", requires=["voice"]), wheel("voice", tag=WINDOWS))
    uv.write("app")
    assert bounds(abisolve("fix", "uv.lock", "--json")) == {"app<2": "added"}
    assert bounds(abisolve("fix", "--json")) == {"app<2": "kept"}
    uv.replace('["app"]', '["app", "voice"]')
    before, outcome = uv.files, abisolve("fix")
    assert (outcome.code, "voice" in outcome.err, uv.files) == (1, True, before)


def test_an_older_release_with_only_platform_wheels_is_for_the_target_alone(uv, abisolve):
    uv.index.add(wheel("voice", "1.0", tag="py3-none-win_amd64"), wheel("voice", "2.0", tag="py3-none-linux_x86_64"))
    uv.write("voice")
    marker = f'python_version == "{VERSION}" and sys_platform == "win32"'
    assert bounds(abisolve("fix", "uv.lock", "--json", "--platform=windows")) == {f"voice<2 ; {marker}": "added"}
