"""`[tool.uv]` in a project: each key that chooses files is honoured, or refused by name."""

import subprocess
from pathlib import Path

import pytest

from kit import real
from kit.wheels import buildable, tree, wheel


def project(name, dependencies=(), more=""):
    return f'[project]\nname = "{name}"\nversion = "1.0"\ndependencies = {list(dependencies)!r}\n{more}\n'


def member(folder, name, dependencies=(), more=""):
    files = buildable(name, dependencies)
    tree(folder, files | {"pyproject.toml": files["pyproject.toml"] + project(name, dependencies, more)})


@pytest.fixture
def locked(index, abisolve):
    """A stranger has published each name at a higher version."""
    index.add(wheel("lib", "99"), wheel("inner", "99"), wheel("plain", "1.0"), wheel("plain", "2.0"))

    def run(dependencies, settings, *options):
        Path("pyproject.toml").write_text(project("own", dependencies, settings))
        return abisolve("lock", "pyproject.toml", *options)

    return run


def versions(outcome):
    assert outcome.code == 0, outcome.err
    return {package["name"]: package["version"] for package in outcome.json["packages"]}


def test_a_path_source_and_the_sources_of_that_project(locked):
    member("libs/lib", "lib", ["inner"], '[tool.uv.sources]\ninner = { path = "../inner" }')
    member("libs/inner", "inner")
    outcome = locked(["Lib>=5"], '[tool.uv.sources]\nlib = { path = "libs/lib", editable = true }', "--json")
    assert versions(outcome) == {"inner": "1.0", "lib": "1.0"}
    assert "-e ./libs/lib\n" in outcome.text
    site = real.install("pip", "requirements.txt", Path("site"))
    assert sorted(path.name for path in site.glob("*.dist-info")) == ["inner-1.0.dist-info", "lib-1.0.dist-info"]


def test_a_workspace_from_its_root_and_from_a_member(locked, abisolve):
    member("packages/lib", "lib", ["inner", "plain"])
    member("packages/inner", "inner")
    settings = """
        [tool.uv]
        constraint-dependencies = ["plain<2"]
        workspace.members = ["packages/*"]
        sources = { lib = { workspace = true }, inner = { workspace = true } }
    """
    assert versions(locked(["lib"], settings, "--json")) == {"inner": "1.0", "lib": "1.0", "plain": "1.0"}
    assert versions(abisolve("lock", "packages/lib/pyproject.toml", "--json")) == {"inner": "1.0", "plain": "1.0"}


def test_a_git_source(locked):
    member("repo/sub", "lib")
    git = ["git", "-C", "repo", "-c", "user.name=t", "-c", "user.email=t@example.org"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "one"], ["tag", "v1"]):
        subprocess.run([*git, *words], check=True)
    source = f'git = "{Path("repo").resolve().as_uri()}", tag = "v1", subdirectory = "sub"'
    outcome = locked(["lib"], f"[tool.uv.sources]\nlib = {{ {source} }}", "--json")
    assert (versions(outcome), "lib @ git+file://" in outcome.text) == ({"lib": "1.0"}, True)


def test_sources_are_chosen_by_marker_and_by_extra(locked, index):
    urls = {}
    for version in ("1.0", "2.0", "3.0"):
        index.add(dist := wheel("lib", version), folder="files")
        urls[version] = index.file_url(dist, "files")
    settings = f"""
        optional-dependencies.fast = ["lib"]
        [tool.uv.sources]
        lib = [
            {{ url = "{urls["1.0"]}", marker = "sys_platform == 'win32'" }},
            {{ url = "{urls["2.0"]}", marker = "sys_platform == 'darwin'" }},
            {{ url = "{urls["3.0"]}", marker = "sys_platform == 'linux'", extra = "fast" }},
        ]
    """
    assert versions(locked(["lib"], settings, "--json", "-o-", "--platform=windows")) == {"lib": "1.0"}
    assert versions(locked(["lib"], settings, "--json", "-o-", "--platform=linux")) == {"lib": "99"}
    assert versions(locked(["lib"], settings, "--json", "-o-", "--platform=linux", "--extra=fast")) == {"lib": "3.0"}


@pytest.mark.parametrize(("explicit", "plain"), [("true", "2.0"), ("false", "0.1")])
def test_an_index_is_asked_first_and_alone(locked, index, explicit, plain):
    index.add(wheel("lib", "1.0"), wheel("plain", "0.1"), folder="private")
    settings = f"""
        [tool.uv.sources]
        lib = {{ index = "private" }}
        [[tool.uv.index]]
        name = "private"
        url = "{index.root}/private"
        explicit = {explicit}
    """
    outcome = locked(["lib", "plain", "inner"], settings, "--json")
    assert versions(outcome) == {"inner": "99", "lib": "1.0", "plain": plain}
    for installer in ("pip", "uv"):
        assert (real.install(installer, "requirements.txt", Path(installer)) / "lib-1.0.dist-info").is_dir()


def test_a_default_index_replaces_pips(locked, index):
    index.add(wheel("lib", "1.0"), folder="private")
    settings = f'[[tool.uv.index]]\nurl = "{index.root}/private"\ndefault = true'
    assert versions(locked(["lib"], settings, "--json")) == {"lib": "1.0"}
    assert locked(["plain"], settings).code == 1


def test_overrides_and_the_older_form_of_the_dev_group(locked, index):
    index.add(wheel("strict", requires=["plain==2.0"]))
    settings = '[tool.uv]\noverride-dependencies = ["plain==1.0"]\ndev-dependencies = ["lib"]'
    assert versions(locked(["strict"], settings, "--json", "--group=dev")) == {
        "lib": "99",
        "plain": "1.0",
        "strict": "1.0",
    }


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ('resolution = "lowest"', "tool.uv.resolution"),
        ('exclude-dependencies = ["plain"]', "tool.uv.exclude-dependencies"),
        ("sources.lib = { workspace = true }", "no member named lib"),
        ('sources.lib = { index = "absent" }', "no index named absent"),
        ('sources.lib = { svn = "x" }', "tool.uv.sources.lib"),
        ("sources.lib = 3", "tool.uv.sources.lib"),
        ("index = 3", "tool.uv.index"),
        ('index = [{ name = "main" }]', "tool.uv.index is not as uv documents it (it lacks 'url')"),
    ],
)
def test_what_is_not_honoured_is_refused_by_name(locked, settings, named):
    outcome = locked(["lib"], f"[tool.uv]\n{settings}")
    assert (outcome.code, named in outcome.err, "pyproject.toml" in outcome.err) == (2, True, True)


def test_keys_that_choose_no_file_are_no_obstacle(locked):
    settings = '[tool.uv]\npackage = false\nlink-mode = "copy"\nresolution = "highest"'
    assert versions(locked(["plain"], settings, "--json")) == {"plain": "2.0"}
