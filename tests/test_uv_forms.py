"""uv's newer settings and locks. The real uv is the oracle."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from abisolve.files.inputs.requirements import RequirementsFile
from abisolve.managers.uv.config import uv_config
from kit.channels import VERSION
from kit.managers import Project, bounds, judged
from kit.wheels import addon, buildable, sdist, tree, wheel


def aged(name, version, days, **more):
    return wheel(name, version, upload_time=(datetime.now(UTC) - timedelta(days=days)).isoformat(), **more)


@pytest.fixture
def uv(cores, monkeypatch):
    cores.add(aged("plain", "1.0", 30), aged("plain", "2.0", 5), aged("plain", "3.0", 0.5), aged("lib", "1.0", 30))
    cores.add(wheel("strict", requires=["plain==2.0"]), wheel("loose", requires=["plain"]), addon("1.0", "core_b"))
    optional = ["plain==2.0 ; extra == 'x'", "lib ; sys_platform == 'win32'"]
    cores.add(wheel("opt", requires=optional, headers=["Provides-Extra: x"]))
    cores.add(wheel("undated"), folder="private")
    project = Project("uv", cores, monkeypatch)
    monkeypatch.setenv("PIP_INDEX_URL", cores.url)
    return project


def scoped(package, *lines, version=None):
    scope = f'name = "{package}"' + (f', version = "{version}"' if version else "")
    return f"{{ package = {{ {scope} }}, dependencies = {list(lines)!r} }}"


def overrides(*entries):
    return f"override-dependencies = [{', '.join(entries)}]"


PRIVATE = '[[tool.uv.index]]\nurl = "ROOT/private"\nexclude-newer = false'
CASES = [
    *(("plain", f'exclude-newer = "{span}"') for span in ("7 days", "P7D", "24 hours", "1 week 2d", "PT1H", "2d ago")),
    ("plain", "exclude-newer = false"),
    ("plain undated", f'exclude-newer = "7 days"\n{PRIVATE}'),
    ("plain lib", 'exclude-newer = "7 days"\nexclude-newer-package = { plain = "1 day" }'),
    ("plain", 'exclude-newer = "7 days"\nexclude-newer-package = { plain = false }'),
    ("strict", overrides(scoped("Strict", "plain==1.0"))),
    ("strict", overrides(scoped("strict", "plain==1.0", version="2"))),
    ("strict", overrides('"plain==3.0"', scoped("strict", "plain==1.0", version="1"), scoped("strict", "lib"))),
    ("loose plain", overrides('"plain==1.0"', scoped("strict", "plain==3.0"))),
    ("strict", overrides(scoped("strict", "lib"))),
    ("strict", overrides(scoped("strict", "plain ; sys_platform == 'never'"))),
    ("strict", overrides("\"plain ; sys_platform == 'never'\"")),
    ("opt", overrides(scoped("opt", "plain==1.0", "lib"))),
    ("opt[x]", overrides(scoped("opt", "plain==1.0"))),
    ("plain==2.0", overrides(scoped("own", "plain==1.0", "lib"))),
    ("strict", 'dependency-metadata = [{ name = "strict", requires-dist = ["lib"] }]'),
    ("strict", 'dependency-metadata = [{ name = "strict", version = "3" }]'),
    (
        "strict",
        'dependency-metadata = [{ name = "strict", version = "1" }, { name = "strict", requires-dist = ["lib"] }]',
    ),
    ("lib[y]", "dependency-metadata = [{name='lib', requires-dist=['plain ; extra==\"y\"'], provides-extras=['y']}]"),
    ("plain", 'dependency-metadata = [{ name = "plain", version = "3.0", requires-python = ">=3.99" }]'),
    ("plain", 'dependency-metadata = [{ name = "own", version = "1", requires-dist = ["lib"] }]'),
    (
        "lib",
        f'dependency-metadata = [{{ name = "lib", requires-dist = ["plain"] }}]\n{overrides(scoped("lib", "plain<2"))}',
    ),
]


def pins(outcome):
    assert outcome.code == 0, outcome.err
    return {f"{package['name']}=={package['version']}" for package in outcome.json["packages"]}


@pytest.mark.parametrize(("dependencies", "settings"), CASES)
def test_a_setting_chooses_what_uv_chooses(uv, abisolve, dependencies, settings):
    uv.write(*dependencies.split(), more=f"[tool.uv]\n{settings.replace('ROOT', uv.index.root)}\n")
    lines = [line.partition(" ; ") for line in uv.run("export", "-q", "--no-hashes", "--no-header").splitlines()]
    expected = {pin for pin, _, marker in lines if not marker and "#" not in pin}
    assert pins(abisolve("lock", "pyproject.toml", "--json")) == expected


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ('exclude-newer = "1 month"', "1 month"),
        (overrides('{ package = { name = "lib" }, requires = [] }'), "requires"),
        (overrides(scoped("lib", "plain @ https://example.org/plain.zip")), "URL"),
        ('dependency-metadata = [{ name = "lib", needs = [] }]', "needs"),
        ('dependency-metadata = [{ name = "lib", requires-dist = ["a b"] }]', "a b"),
        ('prerelease = "explicit"', "prerelease"),
    ],
)
def test_a_form_that_is_not_known_is_refused_with_its_place(uv, abisolve, settings, named):
    uv.write("lib", more=f"[tool.uv]\n{settings}\n")
    outcome = abisolve("lock", "pyproject.toml")
    assert (outcome.code, named in outcome.err, "pyproject.toml:7" in outcome.err) == (2, True, True), outcome.err


def test_an_sdist_whose_metadata_is_stated_is_not_built(uv, abisolve):
    uv.index.add(sdist("source", files=buildable("source", prelude="raise SystemExit('built')")))
    uv.write("source", more='[[tool.uv.dependency-metadata]]\nname = "source"\nrequires-dist = ["lib"]\n')
    outcome = abisolve("lock", "pyproject.toml", "--json")
    assert (pins(outcome), "--no-deps" in outcome.err) == ({"source==1.0", "lib==1.0"}, True)


def test_fix_follows_a_scoped_override(uv, abisolve):
    uv.index.add(addon("1.0", "core_b", "tight", requires=["core==1.0"]))
    uv.write("tight", more=f"[tool.uv]\n{overrides(scoped('tight', 'core'))}\n")
    assert bounds(abisolve("fix", "--json")) == {"core<4": "added"}
    assert uv.import_error("import tight") is None


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_script_and_its_lock(uv, abisolve, newline):
    block = f'# /// script\n# requires-python = "=={VERSION}.*"\n#\n# dependencies = ["addon"]\n# ///\n'
    script, original = Path("s.py"), f"#!/usr/bin/env python\n{block}import addon\n".replace("\n", newline).encode()
    script.write_bytes(original)
    assert pins(abisolve("lock", "s.py", "--json")) == {"addon==1.0", "core==3.0"}
    uv.run("lock", "--script=s.py")
    outcome = abisolve("check", "s.py.lock")
    assert (outcome.code, "to mend it: abisolve fix s.py.lock" in outcome.out) == (1, True)
    assert bounds(abisolve("fix", "s.py.lock", "--json")) == {"core<4": "added"}
    assert subprocess.run(["uv", "run", "-q", "--locked", "--script", "s.py"]).returncode == 0
    uv.index.add(addon("2.0", "core_c"))
    assert bounds(abisolve("fix", "s.py", "--json")) == {"core<4": "removed"}
    assert script.read_bytes() == original


def test_a_scripts_lock_is_for_its_own_python(uv, abisolve):
    Path("s.py").write_text(f'# /// script\n# requires-python = ">={VERSION}"\n# dependencies = ["lib"]\n# ///\n')
    uv.run("lock", "--script=s.py")
    outcome = abisolve("check", "s.py.lock", f"--python-version=3.{sys.version_info.minor - 1}")
    assert (outcome.code, "s.py.lock is for Python" in outcome.err) == (2, True)


def workspace(uv, conflict, new, old):
    """Two members. The first in order works, and the other does not."""
    uv.index.add(addon("0.9", "core_a"))
    uv.manifest.write_text(f'[tool.uv]\nconflicts = [{conflict}]\nworkspace.members = ["a", "b"]\n')
    for name, lines in (("a", old), ("b", new)):
        files = buildable(name)
        head = f'[project]\nname = "{name}"\nversion = "1.0"\nrequires-python = "=={VERSION}.*"\n'
        tree(name, files | {"pyproject.toml": f"{files['pyproject.toml']}{head}{lines}\n"})
    uv.run("lock")


@pytest.mark.parametrize(
    ("item", "key"),
    [("", "dependencies"), (', extra = "x"', "optional-dependencies.x"), (', group = "x"', "[dependency-groups]\nx")],
)
def test_members_that_conflict_are_judged_apart(uv, abisolve, item, key):
    conflict = f'[{{ package = "a"{item} }}, {{ package = "b"{item} }}]'
    workspace(uv, conflict, f'{key} = ["addon==1.0", "core>=2"]', f'{key} = ["addon==0.9", "core==1.0"]')
    outcome = abisolve("check", "uv.lock", "--all-extras", "--all-groups")
    assert (outcome.code, outcome.out[:6], "addon 1.0 does not link" in outcome.out) == (1, "with b", True), outcome.err
    assert [text.partition(" ;")[0] for text in bounds(abisolve("fix", "--json"))] == ["core<4"]
    assert uv.import_error("import addon", "--package=b", *([f"--{item[2:7]}=x"] if item else [])) is None


def test_verify_and_explain_see_every_member(uv, abisolve):
    conflict = '[{ package = "a" }, { package = "b" }]'
    workspace(uv, conflict, 'dependencies = ["addon==1.0", "core>=2"]', 'dependencies = ["addon==0.9", "core==1.0"]')
    outcome = abisolve("verify", "uv.lock")
    assert (outcome.code, "core_b" in outcome.out) == (1, True)
    Path("error.txt").write_text(uv.import_error("import addon", "--package=b"))
    assert "abisolve fix uv.lock" in abisolve("explain", "error.txt", "--lock", "uv.lock").out


def test_a_conflict_of_an_unknown_kind_is_refused(uv, abisolve):
    workspace(uv, '[{ package = "a" }, { package = "b" }]', 'dependencies = ["core>1"]', 'dependencies = ["core==1"]')
    text = uv.lock.read_text()
    for old, new in (('{ package = "a" }', '{ package = "a", flavour = "x" }'), ("project-1-", "flavour-1-")):
        uv.lock.write_text(text.replace(old, new))
        outcome = abisolve("check", "uv.lock")
        assert (outcome.code, "flavour" in outcome.err) == (2, True)


@pytest.mark.parametrize("command", [["check", "uv.lock"], ["fix"], ["fix", "--check"]])
def test_a_lock_that_has_nothing_for_the_target_does_not_pass(uv, abisolve, command):
    uv.write("lib", more="[tool.uv]\nenvironments = [\"sys_platform == 'darwin'\"]\n")
    uv.run("lock")
    outcome = abisolve(*command)
    assert (outcome.code, "darwin" in outcome.err) == (2, True)
    uv.write("lib ; sys_platform == 'darwin'")
    uv.run("lock")
    outcome = abisolve(*command)
    assert (outcome.code, "nothing to check" in outcome.err) == (2, True)
    assert judged(abisolve(*command, "--platforms=linux,macos", "--json")) == {}


def test_the_configuration_is_merged_as_uv_merges_it(uv, monkeypatch):
    from abisolve.managers.uv.manifest import add_uv_config

    tree("home/.config/uv", {"uv.toml": 'find-links = ["user"]\nno-build = true\nprerelease = "allow"\n'})
    tree(".", {"uv.toml": 'find-links = ["near"]\n[pip]\nprerelease = "disallow"\nonly-binary = ["lib"]\n'})
    monkeypatch.setenv("UV_NO_BUILD", "0")
    monkeypatch.setenv("UV_INDEX", "")
    config, found = uv_config(Path(), for_pip=True), RequirementsFile()
    assert config["find-links"] == [str(Path(name).absolute()) for name in ("near", "home/.config/uv/user")]
    add_uv_config(config, {}, found)
    options = {option[:2] for option in found.options if option.name != "--find-links"}
    assert options == {("--index-url", uv.index.url), ("--only-final", ":all:"), ("--only-binary", "lib")}
