"""`install` takes its files from where the environment's own installer would, and puts them where it judged them."""

import hashlib
import subprocess
import sys
from pathlib import Path

import pytest

from kit import real
from kit.environments import Environment
from kit.wheels import addon, buildable, core, sdist, tree, wheel

BOTH = pytest.mark.parametrize("installer", ["pip", "uv"])
MINE, STRANGERS = (wheel("tool", version, {"tool.py": f"who = {version!r}"}) for version in ("1.0", "9.0"))


@pytest.fixture
def private(index, servers, monkeypatch):
    """An index that has the user's package, while pip's has a stranger's of that name."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(Path("config").absolute()))
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", index.url)
    monkeypatch.setenv("PIP_FIND_LINKS", str(STRANGERS.save(Path("links").absolute()).parent))
    index.add(STRANGERS)
    server = servers()
    server.add(MINE)
    return server


@pytest.mark.parametrize(
    ("place", "text"),
    [
        ("UV_DEFAULT_INDEX", "{url}"),
        ("UV_INDEX", "corp={url}"),
        ("UV_INDEX_URL", "{url}"),
        ("UV_EXTRA_INDEX_URL", "{url}"),
        ("uv.toml", '[[index]]\nurl = "{url}"\ndefault = true\n'),
        ("uv.toml", '[pip]\nindex-url = "{url}"\n'),
        ("pyproject.toml", '[[tool.uv.index]]\nurl = "{url}"\n'),
        ("config/uv/uv.toml", 'index-url = "{url}"\n'),
    ],
)
def test_in_uvs_environment_uvs_indexes_hold(private, install, monkeypatch, place, text):
    if place.isupper():
        monkeypatch.setenv(place, text.format(url=private.url))
    else:
        tree(".", {place: text.format(url=private.url)})
    environment = Environment("env")
    monkeypatch.chdir(tree("below", {"notes.txt": ""}))
    assert install(environment, "tool").code == 0
    assert real.holds(environment.site, MINE)


def test_an_option_outranks_them_and_pips_environment_has_none(private, index, install, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", private.url)
    assert install(Environment("env"), "tool", "-n", "-i", index.url).out.startswith("add tool 9.0")
    assert install(Environment("other", installer="pip"), "tool", "-n").out.startswith("add tool 9.0")


def test_a_repair_comes_from_uvs_index_too(private, index, abisolve, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", private.url)
    mine = core("1.0", "core_a core_mine")
    private.add(mine, core("2.0", "core_b"), addon("1.0", "core_a"))
    index.add(core("1.0", "core_a"))
    environment = Environment("env", core("2.0", "core_b"), addon("1.0", "core_a"))
    subprocess.run(abisolve("check", "--python", environment.folder, "--json").json["repair"], shell=True, check=True)
    assert real.holds(environment.site, mine)


@pytest.mark.parametrize(("name", "value"), [("UV_NO_BUILD", "1"), ("UV_NO_BUILD_PACKAGE", "tool")])
def test_uvs_ban_on_builds_holds(index, install, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    index.add(
        MINE, sdist("tool", "2.0", files=buildable("tool", prelude=f"open({str(Path('ran').absolute())!r}, 'w')"))
    )
    environment = Environment("env")
    assert (install(environment, "tool").code, environment.versions) == (0, {"tool": "1.0"})
    assert not Path("ran").exists()


def test_uvs_constraints_hold_and_what_has_no_counterpart_is_refused(index, install, monkeypatch):
    index.add(MINE, STRANGERS)
    monkeypatch.setenv("UV_CONSTRAINT", str(tree(".", {"limits.txt": "tool<2\n"}) / "limits.txt"))
    environment = Environment("env")
    assert install(environment, "tool", "-n").out.startswith("add tool 1.0")
    monkeypatch.setenv("UV_RESOLUTION", "lowest")
    outcome = install(environment, "tool")
    assert (outcome.code, "resolution" in outcome.err) == (2, True)


@pytest.mark.parametrize("how", ["file", "option", "PIP_REQUIRE_HASHES", "UV_REQUIRE_HASHES"])
def test_with_hashes_required_nothing_comes_without_one(index, install, monkeypatch, how):
    app = wheel("app", requires=["tool"])
    index.add(
        app, MINE, sdist("tool", "2.0", files=buildable("tool", prelude=f"open({str(Path('ran').absolute())!r}, 'w')"))
    )
    if how.isupper():
        monkeypatch.setenv(how, "1")
    words = ["-r", "lock.txt", *["--require-hashes"] * (how == "option")]
    text = "--require-hashes\n" * (how == "file") + f"app==1.0 --hash=sha256:{app.sha256}\n"
    environment = Environment("env")
    tree(".", {"lock.txt": text})
    outcome = install(environment, *words)
    assert (outcome.code, "has no --hash" in outcome.err, environment.versions) == (1, True, {}), outcome.err
    tree(".", {"lock.txt": f"{text}{tree('project', buildable('tool')).absolute()}\n"})
    assert install(environment, *words).code == 2
    tree(".", {"lock.txt": f"{text}tool==1.0 --hash=sha256:{MINE.sha256}\n"})
    assert (install(environment, *words).code, environment.versions) == (0, {"app": "1.0", "tool": "1.0"})
    assert not Path("ran").exists()


@BOTH
def test_pips_settings_do_not_send_files_to_another_environment(index, install, monkeypatch, installer):
    index.add(MINE, wheel("extra"))
    environment, other = Environment("env", installer=installer), Environment("other")
    before = other.snapshot()
    monkeypatch.setenv("PIP_PYTHON", str(other.python))
    monkeypatch.setenv("UV_PYTHON", str(other.python))
    monkeypatch.setenv("PIP_DRY_RUN", "1")
    outcome = install(environment, "tool", tree("project", buildable("project")).absolute())
    assert (outcome.code, "left out: pip's `python` setting" in outcome.out) == (0, True), outcome.err
    assert (environment.versions, other.snapshot()) == ({"tool": "1.0", "project": "1.0"}, before)


def test_a_trial_builds_without_isolation_if_asked(index, install):
    index.add(
        sdist("source", files=buildable("source", prelude="import core") | {"PKG-INFO": wheel("source").metadata})
    )
    outcome = install(Environment("env", core("1.0", "core_a")), "source", "--no-build-isolation", "--verify")
    assert outcome.code == 0, outcome.err


def test_outside_a_virtual_environment_pips_user_setting_holds(index, abisolve, monkeypatch):
    python = Path(sys.base_prefix, "bin/python3")
    monkeypatch.setenv("PYTHONUSERBASE", str(Path("user").absolute()))
    monkeypatch.setenv("PIP_USER", "1")
    monkeypatch.setenv("PIP_BREAK_SYSTEM_PACKAGES", "1")
    index.add(*(wheel("abisolve-test-tool", version, {f"tool{version[0]}.py": ""}) for version in ("1.0", "2.0")))
    for version in ("1.0", "2.0"):
        outcome = abisolve("install", "--python", python, f"abisolve-test-tool=={version}")
        assert outcome.code == 0, outcome.err
    names = [path.name for path in Path("user").glob("lib/*/site-packages/*") if path.name != "__pycache__"]
    assert sorted(names) == ["abisolve_test_tool-2.0.dist-info", "tool2.py"]


def test_a_folders_own_uv_sources_hold_for_its_dependencies(private, install):
    files = buildable("project", ["tool"])
    files["pyproject.toml"] += (
        '[project]\nname = "project"\nversion = "1.0"\ndependencies = ["tool"]\n[tool.uv.sources]\n'
        f'tool = {{ index = "corp" }}\n[[tool.uv.index]]\nname = "corp"\nurl = "{private.url}"\nexplicit = true\n'
    )
    assert "tool 1.0" in install(Environment("env"), "-e", tree("project", files), "-n").out


def test_uvs_default_index_outranks_a_files(private, index, install, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", private.url)
    said = install(Environment("env"), "-r", tree(".", {"r.txt": f"-i {index.url}\ntool\n"}) / "r.txt", "-n").out
    assert (said.startswith("add tool 1.0"), f"left out: --index-url {index.url}" in said) == (True, True)


def test_a_sha512_is_checked_and_counts(index, install):
    index.add(MINE)
    environment = Environment("env")
    for digest, code in (("0" * 128, 2), (hashlib.sha512(MINE.data).hexdigest(), 0)):
        tree(".", {"lock.txt": f"tool==1.0 --hash=sha512:{digest}\n"})
        assert install(environment, "-r", "lock.txt", "--require-hashes").code == code


@pytest.mark.parametrize(
    "setting",
    [
        '[[dependency-metadata]]\nname = "app"\nrequires-dist = ["tool"]\n',
        'override-dependencies = [{ package = { name = "app" }, dependencies = ["tool"] }]\n',
    ],
)
def test_what_uvs_settings_say_of_a_packages_requirements_holds_once_it_is_unpacked(index, install, setting):
    index.add(MINE, wheel("app", requires=["tool>5"]))
    tree(".", {"uv.toml": setting})
    environment = Environment("env")
    outcome = install(environment, "app")
    assert (outcome.code, environment.versions) == (0, {"app": "1.0", "tool": "1.0"}), outcome.err
