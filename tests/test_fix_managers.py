"""`fix` and `check` with the real Poetry, PDM and pixi."""

import subprocess
import tomllib
from pathlib import Path

import pytest

from kit.channels import SUBDIR, VERSION, Channel, split_core
from kit.managers import Project, bounds, judged
from kit.wheels import addon, core, tree, wheel


@pytest.fixture
def project(cores, monkeypatch):
    cores.add(addon("1.0", "core_b"), addon("2.0", "core_c", requires=["core>=4"]), wheel("lint"), wheel("docs"))
    return lambda name: Project(name, cores, monkeypatch)


@pytest.mark.parametrize("name", ["poetry", "pdm"])
def test_a_bound_comes_survives_an_update_and_goes(project, abisolve, name):
    managed = project(name)
    groups = '[dependency-groups]\nlint = ["lint"]\ndocs = ["docs"]\n'
    managed.write("core", more=f'optional-dependencies.fast = ["addon==1.0"]\n\n{groups}')
    original = managed.manifest.read_text()
    managed.run("lock", *(["-G", "fast", "--without", "docs"] if name == "pdm" else []))
    outcome = abisolve("check", managed.lock)
    assert (outcome.code, "left out: the extra fast" in outcome.err) == (0, True)
    assert abisolve("check", managed.lock, "--all-extras").code == 1

    assert bounds(abisolve("fix", "--json")) == {"core<4": "added"}
    if name == "pdm":
        assert tomllib.loads(managed.lock.read_text())["metadata"]["groups"] == ["default", "abisolve", "fast", "lint"]
    managed.index.add(core("3.5", "core_b"))
    managed.upgrade()
    assert managed.import_error("import addon, lint", *(["--all-extras"] if name == "poetry" else [])) is None
    outcome = abisolve("fix", "--check", "--json")
    assert (bounds(outcome), judged(outcome)) == ({"core<4": "kept"}, {"addon": "1.0", "core": "3.5"})

    managed.replace("addon==1.0", "addon==2.0")
    outcome = abisolve("fix", "--json")
    assert (bounds(outcome), judged(outcome)) == ({"core<4": "removed"}, {"addon": "2.0", "core": "4.0"})
    assert managed.manifest.read_text() == original.replace("addon==1.0", "addon==2.0")


@pytest.mark.parametrize("name", ["poetry", "pdm"])
def test_old_pins_of_what_an_extra_brings_in_are_upgraded(project, abisolve, name):
    managed = project(name)
    managed.index.add(addon("1.0", "core_b", "twin"), wheel("app", requires=["twin"]))
    managed.write(more='optional-dependencies.fast = ["app"]\n')
    managed.run("lock", *(["-G", "fast"] if name == "pdm" else []))
    managed.index.add(addon("2.0", "core_c", "twin"))
    manifest = managed.files[0]
    assert (abisolve("fix").out, managed.files[0]) == ("moved: twin 1.0 -> 2.0\n", manifest)


def test_poetrys_own_tables_and_a_source_for_one_package(project, abisolve, servers, monkeypatch):
    """Poetry takes only releases that are for the whole range of Python, so it never takes the twin that links."""
    poetry, private = project("poetry"), servers()
    private.add(core("3.0", "core_b"), core("3.1", "core_c"))
    private.intercept = lambda handler: handler.headers["Authorization"] != "Basic bWU6czNjcjN0" and handler.reply(401)
    monkeypatch.setenv("POETRY_HTTP_BASIC_OUR_OWN_USERNAME", "me")
    monkeypatch.setenv("POETRY_HTTP_BASIC_OUR_OWN_PASSWORD", "s3cr3t")
    newer = addon("2.0", "core_c", "twin", headers=[f"Requires-Python: >={VERSION}"], requires_python=f">={VERSION}")
    poetry.index.add(addon("1.0", "core_b", "twin"), newer)
    poetry.manifest.write_text(
        '[tool.poetry]\npackage-mode = false\n\n[tool.poetry.dependencies]\npython = "^3.8"\ntwin = "*"\n'
        f'core = {{ version = "^3", source = "our-own" }}\n\n{poetry.poetry_source}\n'
        f'[[tool.poetry.source]]\nname = "our-own"\nurl = "{private.url}"\npriority = "explicit"\n'
    )
    assert bounds(abisolve("fix", "--json")) == {"core<3.1": "added"}
    text = poetry.manifest.read_text()
    assert ('core = { version = "<3.1", source = "our-own" }' in text, ", locked): held by twin 1.0" in text) == (1, 1)
    assert bounds(abisolve("fix", "--check", "--json")) == {"core<3.1": "kept"}


@pytest.mark.parametrize("name", ["uv", "poetry", "pdm"])
def test_a_folder_a_repository_and_a_wheel_by_its_url_are_in_the_lock(project, abisolve, name):
    managed, direct = project(name), addon("1.0", "core_b")
    system = '[build-system]\nrequires = []\nbuild-backend = "setuptools.build_meta"\n'
    for folder in ("near", "far"):
        manifest = f'[project]\nname = "{folder}"\nversion = "1"\ndependencies = []\n{system}'
        tree(folder, {"pyproject.toml": manifest, f"{folder}.py": ""})
    for words in (["init"], ["add", "."], ["-c", "user.name=a", "-c", "user.email=a@example.org", "commit", "-m", "a"]):
        subprocess.run(["git", "-C", "far", *words], check=True, capture_output=True)
    here = Path.cwd().as_uri()
    far = f"{here}/far" if name == "pdm" else f"git+{here}/far"  # PDM takes no repository on disk
    managed.write(f"near @ {here}/near", f"far @ {far}", f"addon @ {managed.index.file_url(direct)}")
    outcome = abisolve("fix", managed.lock, "--json", "--strict")
    assert (bounds(outcome), judged(outcome)) == ({"core<4": "added"}, {"addon": "1.0", "core": "3.0"})


def test_a_pdm_lock_with_urls_and_without_groups(project, abisolve):
    pdm = project("pdm")
    pdm.write("core", more='optional-dependencies.fast = ["addon==1.0"]\n')
    pdm.run("lock", "-G", "fast", "-S", "static_urls,no_inherit_metadata")
    assert judged(abisolve("check", "pdm.lock", "--json")) == {"core": "4.0"}
    assert abisolve("check", "pdm.lock", "--extra=fast").code == 1


def test_a_pdm_lock_that_was_made_without_the_bounds_gets_them(project, abisolve):
    pdm = project("pdm")
    pdm.write("addon==1.0", more='[dependency-groups]\nabisolve = ["core<4"]\n')
    pdm.run("lock", "--prod")
    assert judged(abisolve("fix", "--json")) == {"addon": "1.0", "core": "3.0"}


@pytest.fixture
def pixi(project):
    managed = project("pixi")
    managed.channel = Channel(managed.index)
    managed.channel.add(*split_core("1.0", "core_b"), *split_core("1.5", "core_b"), *split_core("2.0", "core_c"))
    return managed


def loads(pixi, environment, *modules):
    """The loader's error for some modules, in an environment of the lock."""
    from abisolve.util.yaml_text import parse_yaml

    rows = parse_yaml(pixi.lock.read_text(), pixi.lock)["environments"][environment]["packages"][SUBDIR]
    files = [{"filename": url.rpartition("/")[2].partition("#")[0]} for row in rows for url in row.values()]
    return pixi.channel.loads(files, pixi.index.folders["simple"].values(), *modules)


def test_a_conda_package_is_held_back_for_a_wheel_in_one_environment(pixi, abisolve):
    pixi.index.add(addon("3.0", "core_c"))  # from the start, since pixi caches an index's pages
    pixi.manifest.write_text(
        f'{pixi.pixi_workspace()}[dependencies]\npython = "*"\npycore = "*"\n\n'
        '[feature.fast.pypi-dependencies]\naddon = "==1.0"\n\n[environments]\nfast = ["fast"]  # for work\n'
    )
    original = pixi.manifest.read_text()
    pixi.run("lock")
    assert "core_b" in loads(pixi, "fast", "core", "addon")
    outcome = abisolve("check", "pixi.lock")
    assert (outcome.code, "left out: the environment fast; give --group NAME" in outcome.err) == (0, True)
    assert abisolve("check", "pixi.lock", "--all-groups").out.startswith("with fast: addon 1.0 does not link")
    before = pixi.files
    assert (bounds(abisolve("fix", "--check", "--json"), 1), pixi.files) == ({"libcore<2": "added"}, before)

    assert bounds(abisolve("fix", "--json")) == {"libcore<2": "added"}
    pixi.upgrade()
    assert loads(pixi, "fast", "core", "addon") is None
    assert judged(abisolve("check", "pixi.lock", "--json"))["core"] == "2.0"
    assert bounds(abisolve("fix", "--check", "--json")) == {"libcore<2": "kept"}
    pixi.replace('"==1.0"', '"==3.0"')
    assert bounds(abisolve("fix", "--json")) == {"libcore<2": "removed"}
    assert pixi.manifest.read_text() == original.replace('"==1.0"', '"==3.0"')
    assert loads(pixi, "fast", "core", "addon") is None


def test_a_wheel_is_held_back_in_a_pyproject_of_pixi(pixi, abisolve):
    pixi.manifest = Path("pyproject.toml")
    more = (
        '[tool.pixi.pypi-dependencies]\ncore = ">=1"\n\n[tool.pixi.environments]\ndefault = { solve-group = "all" }\n'
    )
    pixi.write("addon==1.0", more=f"\n{pixi.pixi_workspace('tool.pixi.')}{more}")
    original = pixi.manifest.read_text()
    assert bounds(abisolve("fix", "--json")) == {"core<4": "added"}
    assert 'default = { features = ["abisolve"], solve-group = "all" }' in pixi.manifest.read_text()
    pixi.upgrade()
    assert loads(pixi, "default", "core", "addon") is None
    pixi.replace("addon==1.0", "addon==2.0")
    assert bounds(abisolve("fix", "--json")) == {"core<4": "removed"}
    assert pixi.manifest.read_text() == original.replace("addon==1.0", "addon==2.0")
