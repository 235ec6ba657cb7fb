"""`fix`, with the real uv. test_fix_managers.py has what differs for the other managers."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import abisolve as api
from kit.channels import VERSION
from kit.managers import Project, bounds, judged
from kit.native import library, module
from kit.wheels import addon, buildable, core, package, sdist, tree, wheel


@pytest.fixture
def uv(cores, monkeypatch):
    cores.add(addon("1.0", "core_b"))
    return Project("uv", cores, monkeypatch)


@pytest.fixture
def fix(abisolve):
    return lambda *options: abisolve("fix", "uv.lock", "--json", *options)


def test_a_lock_is_mended_and_stays_so_through_an_upgrade(uv, abisolve, fix):
    uv.write("addon")
    assert "core_b" in uv.import_error("import addon")
    assert "to mend it: abisolve fix uv.lock" in abisolve("check", "uv.lock").out
    before = uv.files
    preview = abisolve("fix", "--check")
    assert (preview.code, uv.files) == (1, before)
    assert preview.out.startswith("add core<4 to pyproject.toml: held by addon 1.0: addon/_ext")

    outcome = abisolve("fix")
    assert (outcome.code, "moved: core 4.0 -> 3.0" in outcome.out) == (0, True)
    assert uv.files[0].startswith(before[0] + b'\n[tool.uv]\nconstraint-dependencies = [\n    "core<4",  # abisolve(py')
    uv.index.add(core("3.5", "core_b"), core("5.0", "core_c"))
    uv.upgrade()
    assert uv.import_error("import addon") is None
    after = uv.files
    assert judged(fix("--check")) == {"addon": "1.0", "core": "3.5"}
    assert (bounds(fix()), uv.files) == ({"core<4": "kept"}, after)


@pytest.mark.parametrize("folder", [Path("wheels"), Path("{here}/wheels")])
def test_a_manifest_from_windows_with_wheels_in_a_folder(uv, fix, folder):
    for dist in uv.index.folders["simple"].values():
        dist.save(Path("wheels"))
    uv.write("addon", more=f'[tool.uv]\nno-index = true\nfind-links = ["{str(folder).format(here=Path.cwd())}"]\n')
    saved = uv.manifest.read_text().replace("\n", "\r\n").encode("utf-8-sig")
    uv.manifest.write_bytes(saved)
    assert bounds(fix()) == {"core<4": "added"}
    written = uv.manifest.read_bytes()
    assert (written.startswith(saved), written.count(b"\n")) == (True, written.count(b"\r\n"))


def test_a_lock_that_links_is_left_alone(uv, fix):
    uv.write("addon", "core==3.0")
    uv.run("lock")
    uv.replace("core==3.0", "core")
    uv.run("lock")
    before = uv.files
    assert (bounds(fix("--check")), bounds(fix()), uv.files) == ({}, {}, before)


@pytest.mark.parametrize("requires", ["core", "core>=4"])
def test_a_bound_goes_when_its_cause_does(uv, fix, requires):
    uv.index.add(addon("2.0", "core_c", requires=[requires]))
    uv.write("addon==1.0")
    original = uv.manifest.read_text()
    assert bounds(fix()) == {"core<4": "added"}
    uv.replace("addon==1.0", "addon==2.0")
    assert bounds(fix("--check"), 1) == bounds(fix()) == {"core<4": "removed"}
    assert uv.manifest.read_text() == original.replace("addon==1.0", "addon==2.0")
    assert uv.import_error("import addon") is None


def test_a_bound_is_loosened_and_one_of_the_users_is_not_touched(uv, fix):
    uv.index.add(core("5.0", "core_d"), addon("2.0", "core_c"))
    uv.write("addon==1.0", more='\n[tool.uv]\nconstraint-dependencies = ["unused<2"]\n')
    fix()
    uv.replace("addon==1.0", "addon==2.0")
    assert bounds(fix()) == {"core<4": "removed", "core<5": "added"}
    assert '["unused<2",\n    "core<5",' in uv.manifest.read_text()
    assert uv.import_error("import addon") is None


def test_old_pins_are_upgraded_where_that_needs_no_bound(uv, abisolve):
    uv.write("addon")
    uv.run("lock")
    uv.index.add(addon("2.0", "core_c"))
    manifest = uv.files[0]
    assert abisolve("fix", "--check").out.startswith("upgrade addon in the lock")
    assert abisolve("fix").out == "moved: addon 1.0 -> 2.0\n"
    assert (uv.files[0], uv.import_error("import addon")) == (manifest, None)


def test_a_release_that_the_manager_will_not_take_does_not_count(uv, fix):
    uv.index.add(addon("2.0", "core_c", upload_time="2030-01-01T00:00:00Z"))
    uv.index.folders["simple"][addon("1.0", "core_b").filename].page["upload-time"] = "2020-01-01T00:00:00Z"
    uv.write("addon", more='\n[tool.uv]\nexclude-newer-package = { addon = "2025-01-01T00:00:00Z" }\n')
    assert bounds(fix()) == {"core<4": "added"}
    assert ", locked): held by addon 1.0" in uv.manifest.read_text()
    assert bounds(fix("--check")) == {"core<4": "kept"}


@pytest.mark.parametrize(
    ("dependencies", "expected"),
    [
        (["addon", "follower"], ["core<4"]),  # follower's metadata takes it back along with core
        (["addon", "twin"], ["core<4", "twin<2"]),  # twin's does not
        (["twin", "core==3.0"], ["twin<2"]),
        (["app", "core>=4"], ["app<2"]),  # no addon links, and the older app does without
    ],
)
def test_the_fewest_bounds(uv, fix, dependencies, expected):
    uv.index.add(addon("1.0", "core_a", "twin"), addon("2.0", "core_c", "twin"))
    uv.index.add(addon("1.0", "core_a", "follower"), addon("2.0", "core_c", "follower", ["core>=4"]))
    uv.index.add(wheel("app", "1.0"), wheel("app", "2.0", requires=["addon"]))
    uv.write(*dependencies)
    assert sorted(bounds(fix())) == expected
    uv.upgrade()
    assert uv.import_error(f"import {', '.join(name for name in dependencies if name.isalpha())}") is None


def test_a_ceiling_is_below_the_first_release_that_fails(uv, fix):
    uv.index.add(core("3.1", "core_c", yanked="broken"), core("3.2.0", "core_c"), core("3.2.0rc1", "core_c"))
    uv.write("addon")
    assert bounds(fix()) == {"core<3.2": "added"}


def test_with_no_solution_the_files_are_as_they_were(uv, abisolve):
    uv.write("addon", "core==4.0")
    before = uv.files
    outcome = abisolve("fix", "uv.lock")
    assert (outcome.code, uv.files) == (1, before)
    assert all(text in outcome.err for text in ("core_b", "pyproject.toml:5", "are as they were"))


def test_a_manifest_that_the_manager_refuses_is_bad_input(uv, fix):
    uv.write("addon")
    uv.replace('"own"', '"no name"')
    outcome = fix()
    assert (outcome.code, "no name" in outcome.err, uv.lock.exists()) == (2, True, False)


def test_when_the_manager_fails_the_files_are_as_they_were(uv, abisolve):
    uv.write("addon")
    uv.run("lock")
    before = uv.files
    uv.index.intercept = lambda handler: (
        handler.headers["User-Agent"].startswith("uv") and "<4" in uv.manifest.read_text() and handler.reply(404)
    )
    outcome = abisolve("fix")
    assert (outcome.code, uv.files) == (1, before)
    assert all(text in outcome.err for text in ("`uv lock` failed", "add core<4"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_after_an_interrupt_the_files_are_as_they_were(uv, number):
    uv.write("addon")
    uv.run("lock")
    before, is_relocking, is_over = uv.files, threading.Event(), threading.Event()

    def stall(handler):
        if handler.headers["User-Agent"].startswith("uv") and "<4" in uv.manifest.read_text():
            is_relocking.set()
            is_over.wait(60)

    uv.index.intercept = stall
    start = "import signal, sys; signal.signal(2, signal.default_int_handler); from abisolve.cli import main; "
    with subprocess.Popen([sys.executable, "-c", f"{start}sys.exit(main(['fix']))"]) as process:
        assert is_relocking.wait(60)
        process.send_signal(number)
        process.wait(60)
        is_over.set()
    assert (process.returncode, uv.files) == (130, before)


def test_extras_groups_and_members_of_a_workspace_count(uv, abisolve, monkeypatch):
    uv.manifest.write_text('[tool.uv.workspace]\nmembers = ["libs/*"]\n')
    head = f'version = "1"\nrequires-python = "=={VERSION}.*"\n'
    tree("libs/low", {"pyproject.toml": f'[project]\nname = "low"\n{head}optional-dependencies.fast = ["addon"]\n'})
    uses = 'dependencies = ["low", "core"]\n[tool.uv]\npackage = false\nsources.low.workspace = true\n'
    tree("libs/top", {"pyproject.toml": f'[project]\nname = "top"\n{head}{uses}'})
    monkeypatch.chdir("libs/top")
    assert bounds(abisolve("fix", "--json")) == {"core<4": "added"}
    monkeypatch.chdir("../..")
    assert '"core<4"' in uv.manifest.read_text()
    assert judged(abisolve("check", "uv.lock", "--all-extras", "--json"))["core"] == "3.0"


def test_conflicting_extras_are_judged_apart(uv, abisolve, fix):
    uv.index.add(addon("0.9", "core_a"))
    extras = '[project.optional-dependencies]\nnew = ["addon==1.0", "core>=2"]\nold = ["addon==0.9", "core==1.0"]\n'
    conflicts = '[tool.uv]\nconflicts = [[{extra = "new"}, {extra = "old"}]]\n'
    uv.write(more=f'{extras}[dependency-groups]\ndocs = ["core"]\n{conflicts}')
    uv.run("lock")
    outcome = abisolve("check", "uv.lock", "--extra=old")
    assert outcome.code == 0
    assert "left out: the extra new; give --extra NAME or --all-extras\n  left out: the group docs;" in outcome.err
    outcome = abisolve("check", "uv.lock", "--all-extras", "--all-groups")
    assert (outcome.code, outcome.out.startswith("with new: addon 1.0 does not link")) == (1, True)
    assert "left out" not in outcome.err
    assert fix().code == 0
    assert [uv.import_error("import addon", f"--extra={name}") for name in ("new", "old")] == [None, None]


@pytest.mark.parametrize(("here", "there"), [("addon==1.0", "addon==2.0"), ("core", "core>=4")])
def test_a_bound_keeps_to_the_target_where_other_systems_have_other_releases(uv, fix, here, there):
    uv.index.add(core("4.0", "core_c", tag="py3-none-win_amd64"), addon("2.0", "core_c", tag="py3-none-win_amd64"))
    uv.write(
        "addon==1.0 ; sys_platform == 'linux'",
        f"{here} ; sys_platform == 'linux'",
        f"{there} ; sys_platform == 'win32'",
    )
    assert bounds(fix()) == {f'core<4 ; python_version == "{VERSION}" and sys_platform == "linux"': "added"}
    assert uv.import_error("import addon") is None
    assert fix("--check").code == 0


@pytest.mark.parametrize(
    ("mark", "status"),
    [
        ("(py3.3-linux-x86_64): held by addon 1.0", "kept"),
        ("(py3.3-linux-x86_64): held by addon 0.5", "removed"),
        ("(HERE): held by addon 1.0", "removed"),
        ("(HERE, trial): held by addon 1.0", "kept"),
        ("(HERE, from-a-later-release): held by addon 0.5", "kept"),
    ],
)
def test_the_mark_says_whether_a_bound_can_be_judged(uv, fix, mark, status):
    """Users have these comments in their files. Never change what they mean."""
    mark = mark.replace("HERE", f"py{VERSION}-linux-{os.uname().machine}")
    uv.write(
        "addon", "core==3.0", more=f'[tool.uv]\nconstraint-dependencies = [\n "core<9", # abisolve{mark}: why\n]\n'
    )
    assert bounds(fix()) == {"core<9": status}
    assert ("core<9" in uv.manifest.read_text()) == (status == "kept")


def test_a_target_whose_links_are_not_checked_loses_no_bound(uv, fix):
    uv.write("addon")
    fix()
    before = uv.files
    outcome = fix("--no-abi")
    assert (bounds(outcome), uv.files, "links were not checked" in outcome.err) == ({"core<4": "kept"}, before, True)


def test_a_library_that_no_metadata_asks_for_becomes_a_dependency(uv, fix):
    soname, folder = "libcudnn.so.9", "nvidia/cudnn/lib"
    ext = module(uses="cudnnCreate", needs=[soname, "libcudart.so.12"], rpath=f"$ORIGIN/../{folder}:$ORIGIN")
    uv.index.add(package("gpu", "1.0", ext, {"gpu/libcudart.so.12": library("libcudart.so.12")}))
    uv.index.add(wheel("nvidia-cudnn-cu12", "9.1", {f"{folder}/{soname}": library(soname, "cudnnCreate")}))
    uv.write("gpu")
    original = uv.manifest.read_text()
    assert bounds(fix()) == {'nvidia-cudnn-cu12 ; sys_platform == "linux"': "added"}
    assert (uv.import_error("import gpu"), fix("--check").code) == (None, 0)
    uv.replace('"gpu"', '"core"')
    assert fix().code == 0
    assert uv.manifest.read_text() == original.replace('"gpu"', '"core"')


def test_what_the_manager_has_built_is_not_built_again(uv, fix, monkeypatch):
    builds = Path("builds").absolute()
    prelude = f"open({str(builds)!r}, 'a').write('x')"
    uv.index.add(sdist("source", files=buildable("source", ["addon"], prelude)))
    tree("local", buildable("local", ["source"], prelude))
    uv.write("local", more='\n[tool.uv.sources]\nlocal = { path = "local" }\n')
    uv.run("lock")
    builds.unlink()
    monkeypatch.setenv("PATH", "/nowhere")  # uv would build them to compare
    assert bounds(fix("--check"), 1) == {"core<4": "added"}
    assert not builds.exists()


def test_a_trial_finds_what_no_table_shows(uv, fix):
    uv.index.add(*(wheel("base", v, {"base/__init__.py": text}) for v, text in [("1.0", "old = 1"), ("2.0", "")]))
    code = "if __name__: from base import old; import six"  # the files do not show that this is run
    uv.index.add(wheel("web", "1.0", {"web/__init__.py": code}, ["base"]), wheel("six"))
    uv.write("web", "addon")
    assert bounds(fix()) == {"core<4": "added"}
    expected = {"core<4": "kept", "base<2": "added", "six": "added"}
    assert bounds(fix("--verify", "--check"), 1) == bounds(fix("--verify")) == expected
    uv.upgrade()
    assert uv.import_error("import web, addon") is None
    assert bounds(fix()) == bounds(fix("--verify")) == dict.fromkeys(expected, "kept")
    uv.index.add(wheel("base", "3.0", {"base/__init__.py": "old = 1"}))
    assert bounds(fix("--verify"))["base<2"] == "removed"


def test_a_login_reaches_neither_the_files_nor_the_output(uv, abisolve, monkeypatch):
    uv.index.intercept = lambda handler: handler.headers["Authorization"] != "Basic bWU6czNjcjN0" and handler.reply(401)
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    monkeypatch.setenv("UV_INDEX_OURS_USERNAME", "me")
    monkeypatch.setenv("UV_INDEX_OURS_PASSWORD", "s3cr3t")
    uv.write("addon", more=f'[[tool.uv.index]]\nname = "ours"\nurl = "{uv.index.url}"\ndefault = true\n')
    outcome = abisolve("fix", "-vv")
    assert (outcome.code, abisolve("check", "uv.lock").code) == (0, 0)
    assert "s3cr3t" not in outcome.out + outcome.err + b"".join(uv.files).decode()


def test_check_sees_a_manifest_that_is_ahead_of_its_lock(uv, fix, monkeypatch):
    uv.write("core")
    assert "there is no uv.lock to check" in fix("--check").err
    uv.run("lock")
    uv.write("core", "addon")
    before = uv.files
    outcome = fix("--check")
    assert (bounds(outcome, 1), uv.files, "uv.lock is out of date" in outcome.err) == (
        {"core<4": "added"},
        before,
        True,
    )
    monkeypatch.setenv("PATH", "/nowhere")
    assert "uv was not run" in fix("--check").err
    outcome = fix()
    assert (outcome.code, "`uv` is not on the PATH" in outcome.err) == (2, True)


def test_the_api(uv):
    uv.write("addon")
    result = api.fix(api.FixRequest(path="uv.lock"))
    assert (result.manager, result.changed, result.report.ok) == ("uv", True, True)
    assert (result.bounds[0].requirement, result.bounds[0].reason[:18]) == ("core<4", "held by addon 1.0:")


@pytest.mark.parametrize(
    ("files", "path", "message"),
    [
        ({}, ".", "is not in a project of uv, Poetry, PDM or pixi"),
        ({}, "absent", "absent does not exist"),
        ({}, "uv.lock", "there is no pyproject.toml"),
        ({"Pipfile": ""}, "Pipfile", "is not a folder, a requirements file, an environment.yml, or a manifest"),
        ({"requirements.txt": "", "environment.yml": ""}, ".", "to mend: requirements.txt or environment.yml"),
        ({"pyproject.toml": ""}, ".", "does not say which tool manages it"),
        ({"pyproject.toml": "", "uv.lock": "", "poetry.lock": ""}, ".", "the lock to mend: uv.lock or poetry.lock"),
        ({"pyproject.toml": "[tool.uv\n"}, ".", "pyproject.toml:1"),
    ],
)
def test_what_is_no_project_is_refused(abisolve, files, path, message):
    tree(".", files)
    outcome = abisolve("fix", path)
    assert (outcome.code, message in outcome.err) == (2, True), outcome.err
    assert all(Path(name).read_text() == text for name, text in files.items())
