"""`lock` on the manifests of Poetry, PDM and pixi, and `check` on locks that today's managers no longer write."""

import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet
from poetry.core.constraints.version import Version, parse_constraint

from abisolve.util.poetry_ranges import to_pep_440
from kit.channels import SUBDIR, VERSION, Channel, conda, isolate, split_core
from kit.managers import judged
from kit.wheels import addon, buildable, core, tree, wheel

DATA = Path(__file__).parent / "data"
RELEASES = [f"{major}.{minor}{patch}" for major in range(5) for minor in range(4) for patch in ("", ".1", ".7")]
RANGE = st.builds("{}{}".format, st.sampled_from(["", "^", "~", "~=", ">=", "<", "!="]), st.sampled_from(RELEASES))


@given(st.lists(RANGE | st.sampled_from(["1.*", "3.2.*", "^2", "*"]), min_size=1, max_size=3))
def test_a_range_of_poetrys_admits_the_same_in_pep_440(ranges):
    text = " || ".join(ranges)
    theirs = {release for release in RELEASES if parse_constraint(text).allows(Version.parse(release))}
    if theirs:
        specifier, is_exact = to_pep_440(text)
        ours = set(SpecifierSet(specifier).filter(RELEASES))
        assert ours == theirs if is_exact else ours >= theirs


@pytest.fixture
def lock_project(abisolve):
    def run(text, *options, name="pyproject.toml"):
        Path(name).write_text(text)
        return abisolve("lock", *options)

    return run


def test_poetrys_dependencies_extras_and_groups(cores, lock_project):
    cores.add(addon("1.0", "core_b"), addon("2.0", "core_c"), *map(wheel, ["extra", "old", "lint", "helper"]))
    tree("local", buildable("local", ["helper"]))
    text = """
        [tool.poetry]
        package-mode = false
        [tool.poetry.dependencies]
        python = "^3.9"
        Addon = [{ version = "^1", python = ">=3.9" }, { version = "^2", python = "<3.9" }]
        core = "^1 || ^2 || ^4"
        windows = { version = "*", platform = "win32" }
        extra = { version = "~1.0", optional = true }
        local = { path = "local" }
        [tool.poetry.extras]
        more = ["extra"]
        [tool.poetry.dev-dependencies]
        old = "1.0"
        [tool.poetry.group.dev]
        include-groups = ["lint"]
        [tool.poetry.group.lint.dependencies]
        lint = "*"
    """

    def pins(*options):
        outcome = lock_project(text, "--json", *options)
        assert outcome.code == 0, outcome.err
        return {row["name"]: row["version"] for row in outcome.json["packages"]}

    assert pins() == {"addon": "1.0", "core": "2.0", "local": "1.0", "helper": "1.0"}
    assert pins("pyproject.toml", "--extra=more", "--group=dev").keys() - pins().keys() == {"extra", "old", "lint"}


def test_poetrys_sources(index, servers, lock_project):
    other = servers()
    index.add(wheel("both", "1.0"), wheel("tied", "2.0"))
    other.add(wheel("both", "9.0"), wheel("rare"))
    other.add(wheel("tied", "1.0"), wheel("tied", "1.5"), folder="own")
    text = f"""
        [project]
        name = "own"
        dependencies = ["both", "rare", "tied"]
        [tool.poetry]
        dependencies.tied = {{ version = "<1.5", source = "own" }}
        source = [
            {{ name = "more", url = "{other.url}", priority = "supplemental" }},
            {{ name = "own", url = "{other.root}/own", priority = "explicit" }},
        ]
    """
    outcome = lock_project(text, "--json")
    assert {row["name"]: row["version"] for row in outcome.json["packages"]} == dict.fromkeys(
        ["both", "rare", "tied"], "1.0"
    )
    assert outcome.runs("import both, rare, tied")


def test_poetrys_python_gives_the_target(index, lock_project):
    index.add(wheel("demo"))
    outcome = lock_project('[tool.poetry.dependencies]\npython = "~3.9"\ndemo = "*"\n')
    assert "the target is CPython 3.9 " in outcome.err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("demo = 1.10", "a version is a string in quotes"),
        ('demo = "^^1"', "demo is not as Poetry documents it"),
        ('demo = { verison = "1" }', "it has no key verison"),
        ('demo = { version = "1", markers = "odd" }', "malformed requirement"),
        ('demo = "1.0 || 1.2"', "has no equal in PEP 440"),
        ('demo = { version = "1", source = "absent" }', "no source named absent"),
    ],
)
def test_a_dependency_that_poetry_would_not_take_is_refused_with_its_line(lock_project, line, message):
    outcome = lock_project(f"[tool.poetry.dependencies]\n{line}\n")
    assert (outcome.code, "pyproject.toml:2: " in outcome.err, message in outcome.err) == (2, True, True), outcome.err


def test_pdms_sources_overrides_and_groups(index, servers, lock_project, monkeypatch):
    other = servers()
    other.add(wheel("app", requires=["base<1"]), wheel("base", "1.0"), wheel("lint"))
    other.intercept = lambda handler: handler.headers["Authorization"] != "Basic bWU6czNjcjN0" and handler.reply(401)
    monkeypatch.setenv("SECRET", "s3cr3t")
    text = f"""
        [project]
        name = "own"
        dependencies = ["app"]
        [tool.pdm]
        source = [{{ name = "pypi", url = "{other.url}", username = "me", password = "${{SECRET}}" }}]
        resolution.overrides.base = "1.0"
        dev-dependencies.lint = ["lint"]
    """
    outcome = lock_project(text, "pyproject.toml", "--group=lint")
    assert (outcome.pins, "s3cr3t" in outcome.text) == (dict.fromkeys(["app", "base", "lint"], "1.0"), False)


def test_a_lock_from_before_poetry_2(cores, abisolve):
    cores.add(addon("1.0", "core_b"), wheel("app"))
    shutil.copy(DATA / "poetry-1.lock", "poetry.lock")
    assert "only beside its pyproject.toml" in abisolve("check", "poetry.lock").err
    Path("pyproject.toml").write_text(
        '[tool.poetry.dependencies]\ncore = "*"\napp = { version = "*", optional = true, extras = ["native"] }\n'
        '[tool.poetry.extras]\nfast = ["app"]\n'
    )
    assert judged(abisolve("check", "poetry.lock", "--json")) == {"core": "4.0"}
    outcome = abisolve("check", "poetry.lock", "--json", "--extra=fast")
    assert (outcome.code, judged(outcome)) == (1, {"addon": "1.0", "core": "4.0"})
    assert "is for Python" in abisolve("check", "poetry.lock", "--python-version=3.7").err


def test_a_file_that_is_not_the_locks_is_not_judged_in_its_place(cores, abisolve):
    Path("poetry.lock").write_text(
        '[metadata]\nlock-version = "2.1"\n[[package]]\nname = "core"\nversion = "4.0"\ngroups = ["main"]\n'
        f'files = [{{file = "{core("4.0", "core_c").filename}", hash = "sha256:{"0" * 64}"}}]\n'
    )
    outcome = abisolve("check", "poetry.lock")
    assert (outcome.code, "no file of that name and hash" in outcome.err) == (1, True)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *((name, text) for name in ("poetry.lock", "pdm.lock", "pixi.lock") for text in ("", "[", "metadata = 3")),
        ("poetry.lock", '[metadata]\nlock-version = "3.0"'),
        ("poetry.lock", 'package = [{groups = ["main"]}]\n[metadata]'),
        ("pdm.lock", '[metadata]\nlock_version = "5.0"'),
        ("pdm.lock", 'package = [{name = "a", groups = ["default"], marker = "odd"}]\nmetadata.lock_version = "4.5"'),
        ("pixi.lock", "version: 8"),
        ("pixi.lock", f"version: 6\nenvironments: {{default: {{packages: {{{SUBDIR}: [conda: a]}}}}}}\npackages: []"),
        ("pixi.lock", "version: 6\nenvironments: {default: {packages: {osx-64: []}}}\npackages: []"),
    ],
)
def test_a_damaged_or_newer_lock_is_named(abisolve, name, text):
    Path(name).write_text(text)
    outcome = abisolve("check", name)
    assert (outcome.code, name in outcome.err) == (2, True)


@pytest.fixture
def channel(index, monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path, index)
    index.add(addon("1.0", "core_a"))
    channel = Channel(index)
    channel.add(*split_core("1.0", "core_a"), *split_core("2.0", "core_b"), conda("tool", "1.0"), conda("tool", "2.0"))
    channel.add(conda("gpu", depends=["__cuda >=12"]))
    return channel


PIXI = f"""
[workspace]
channels = ["main"]
platforms = ["{SUBDIR}", "osx-arm64"]
[dependencies]
python = "{VERSION}.*"
pycore = {{ version = ">= 1", build = "0" }}
tool = "*"
[target.linux.dependencies]
tool = "<2"
[target.osx.dependencies]
absent = "*"
[activation]
scripts = ["env.sh"]
[feature.fast]
pypi-dependencies.addon = "*"
dependencies.gpu = "*"
system-requirements.cuda = "12"
[environments]
fast = ["fast"]
"""


@pytest.mark.parametrize("name", ["pixi.toml", "pyproject.toml"])
def test_a_pixi_manifest_is_locked(channel, lock_project, name):
    text = PIXI if name == "pixi.toml" else PIXI.replace("\n[", "\n[tool.pixi.")
    options = [] if name == "pixi.toml" else [name, "--format=conda-lock"]
    options.append(f"--platform={SUBDIR}")
    outcome = lock_project(text, "--json", *options, name=name)
    versions = {row["name"]: row["version"] for row in outcome.json["packages"]}
    assert (versions["pycore"], versions["tool"], "addon" in versions) == ("2.0", "1.0", False)
    assert all(text in outcome.err for text in (f"left out: `activation` ({name}:13)", "the platform osx-arm64"))
    rows = lock_project(text, "--json", "--group=fast", *options, name=name).json["packages"]
    assert channel.loads(rows, channel.server.folders["simple"].values(), "core", "addon") is None


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('tool = "<2"', "tool = 1.10", "a version is a string in quotes"),
        ('tool = "<2"', 'tool = { path = "." }', "conda packages from channels only"),
        ('["fast"]', '["slow"]', "there is no feature named slow"),
        ("fast = [", "quick = [", "has no environment named fast"),
        ('["main"]', '"main"', "channels is not as pixi documents it"),
        ("[workspace]", "[other]", "is not a pixi manifest"),
    ],
)
def test_a_pixi_manifest_that_cannot_be_locked(channel, lock_project, old, new, message):
    outcome = lock_project(PIXI.replace(old, new), "--group=fast", name="pixi.toml")
    assert (outcome.code, message in outcome.err, "pixi.toml" in outcome.err) == (2, True, True), outcome.err


@pytest.mark.parametrize("version", [5, 6])
def test_an_older_pixi_lock(channel, index, abisolve, version):
    names = [name for name in channel.packages if name.startswith(("python-", "pycore-2", "libcore-2"))]
    rows = [("conda", f"{index.root}/main/{SUBDIR}/{name}") for name in names]
    rows.append(("pypi", index.file_url(addon("1.0", "core_a"))))
    entry = "- kind: {}\n  url: {}\n" if version == 5 else "- {}: {}\n"
    Path("pixi.lock").write_text(
        f"version: {version}\nenvironments:\n  default:\n    packages:\n      {SUBDIR}:\n"
        + "".join(f"      - {kind}: {url}\n" for kind, url in rows)
        + f"packages:\n{''.join(entry.format(*row) for row in rows)}  name: addon\n  version: '1.0'\n"
    )
    outcome = abisolve("check", "pixi.lock")
    assert (outcome.code, "core_a" in outcome.out) == (1, True)
