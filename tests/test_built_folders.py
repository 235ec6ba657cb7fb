"""A build against the lock gets all that pip's would: the whole folder, its neighbours and the build's programs."""

import shutil
import subprocess
from pathlib import Path

import pytest
from test_building import builds, framework, project

from abisolve.environment.building.clean_copies import clean_copy, digest_of, source_files, unpacked_files
from kit.environments import Environment
from kit.wheels import buildable, sdist, tree, wheel


def folder(files, ignored=None):
    root = tree("work/demo", files).absolute()
    if ignored is not None:
        (root / ".gitignore").write_text(ignored)
        subprocess.run("git init -q . && git add .", shell=True, check=True, cwd=root)
    return root


def copied(root):
    return clean_copy(root, source_files(root), Path("copy").absolute(), is_users=True)


def digest(root):
    return digest_of(root, source_files(root).counted)


@pytest.mark.parametrize("ignored", [None, "*_pb2.py\n*.so\n_version.py\nvendor/\ndist/\n"])
def test_the_copy_has_all_that_no_build_has_left(ignored):
    names = ["demo/__init__.py", "demo/kv_cache/__init__.py", "demo/cube.obj", "demo/api_pb2.py", "demo/_version.py"]
    names += ["demo/libfast.so", "demo/made.cpython-311.so", "vendor/api.h", "build/helper.py", "dist/app.js"]
    root = folder(dict.fromkeys([*names, "setup.py", "../common/api.h"], ""), ignored)
    (root / "generated").mkdir()
    copy = copied(root)
    assert [name for name in (*names, "../common/api.h", "generated") if not (copy / name).exists()] == []


def test_the_copy_lacks_what_the_build_would_reuse():
    stale = ["demo/fast.c", "demo/fast.cpython-311.so", "demo/fast.o", "build/lib/demo/fast.py"]
    files = dict.fromkeys([*stale, "demo/__init__.py", "demo/fast.pyx"], "") | {"setup.py": "setup(ext_modules=all)"}
    copy = copied(folder(files, "*.c\n*.so\n*.o\nbuild/\n"))
    assert [name for name in files if not (copy / name).exists()] == stale


def test_an_sdist_keeps_its_empty_folders():
    root = folder({"setup.py": ""})
    (root / "out/objects").mkdir(parents=True)
    assert (clean_copy(root, unpacked_files(root), Path("copy"), is_users=False) / "out/objects").is_dir()


def test_which_changes_call_for_a_new_build():
    counted = ["demo/api_pb2.py", "../common/api.c", "../one.c", "../linked/api.h"]
    others = ["demo/_version.py", "runs/1.json", "../unrelated/a.c", "../build/log", "requirements-dev.txt"]
    files = dict.fromkeys([*counted, *others, "demo/__init__.py"], "# abisolve: built in wheels/demo\n")
    root = folder(
        files | {"setup.py": "glob('../common/*.c'), '../one.c', '../build'"}, "*_pb2.py\n_version.py\nruns/\n"
    )
    (root / "include").symlink_to("../linked")
    for name in (*counted, *others):
        before = digest(root)
        (root / name).write_text(files[name] + "more")
        assert (digest(root) != before) == (name in counted), name


def test_a_build_runs_the_programs_of_a_locked_or_installed_requirement(index, lock, install):
    points = "[console_scripts]\ngenerate-it = gen:main\n"
    tool = wheel("gen", files={"gen.py": "def main(): pass", "gen-1.0.dist-info/entry_points.txt": points})
    files = buildable("demo", prelude="import subprocess")
    files["backend.py"] = files["backend.py"].replace("    open(", "    subprocess.check_call('generate-it'); open(")
    table = '[project]\nname = "demo"\nversion = "1.0"\n'
    files["pyproject.toml"] = files["pyproject.toml"].replace("[]", '["gen"]') + table
    index.add(tool, sdist("demo", files=files))
    environment = Environment("env")
    assert install(environment, "gen").code == 0
    outcome = install(environment, "demo")
    assert (outcome.code, environment.error("import demo")) == (0, None), outcome.err
    outcome = lock("demo\ngen", "--build", "--build-constraint", tree(".", {"limits.txt": "gen"}) / "limits.txt")
    assert outcome.code == 0, outcome.err


@pytest.mark.parametrize("kind", ["folder", "repository"])
def test_an_installed_tree_is_built_again_when_torch_moves(index, install, kind):
    index.add(framework("1.0"), framework("2.0"), framework("3.0"), sdist("ops"))  # a namesake
    root, environment = folder(project(), ""), Environment("env", framework("1.0"))
    subprocess.run("git -c user.name=a -c user.email=a@b commit -qm first", shell=True, check=True, cwd=root)
    for request, version in ((root if kind == "folder" else f"git+{root.as_uri()}", "1.0"), ("torch==2.0", "2.0")):
        outcome = install(environment, request)
        assert (outcome.code, builds()) == (0, [f"ops {version}"]), outcome.err
        assert environment.error(f"import ops; assert ops.BUILD == {version!r}") is None
    shutil.rmtree(root)
    assert (install(environment, "torch==3.0").code, builds(), environment.error("import ops")) == (0, [], None)


def test_a_namesake_does_not_replace_what_was_built_from_a_url(index, install):
    index.add(framework("1.0"), framework("2.0"), sdist("ops", files=project()))
    patched = sdist("ops", files=project(code="at_add(); at_add();")).save(Path("patched").absolute())
    environment = Environment("env", framework("1.0"))
    assert (install(environment, patched).code, builds()) == (0, ["ops 1.0"])
    assert (install(environment, "torch==2.0").code, builds()) == (0, [])


@pytest.mark.parametrize(("needed", "used"), [("helper", "1"), ("helper>=2", "2")])
def test_a_helper_is_the_installed_one_unless_a_build_requirement_needs_another(index, install, needed, used):
    helpers = [wheel("helper", version, {"helper.py": f"VERSION = {version!r}"}) for version in ("1", "2")]
    script = f"import helper, torch\nassert helper.VERSION == {used!r}\n"
    index.add(*helpers, wheel("tool", requires=[needed]), framework("1.0"))
    index.add(sdist("ops", files=project(script=script, builds=["tool", "helper"])))
    environment = Environment("env", helpers[0], framework("1.0"))
    outcome = install(environment, "ops")
    assert (outcome.code, environment.versions["helper"]) == (0, "1"), outcome.err
