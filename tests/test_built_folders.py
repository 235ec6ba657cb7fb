"""A build against the lock gets all that pip's would: the whole folder, its neighbours and the build's programs."""

import subprocess
from pathlib import Path

import pytest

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
    others = ["demo/_version.py", "runs/1.json", "../unrelated/a.c", "requirements-dev.txt"]
    files = dict.fromkeys([*counted, *others, "demo/__init__.py"], "# abisolve: built in wheels/demo\n")
    root = folder(files | {"setup.py": "glob('../common/*.c'), '../one.c'"}, "*_pb2.py\n_version.py\nruns/\n")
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
    project = '[project]\nname = "demo"\nversion = "1.0"\n'
    files["pyproject.toml"] = files["pyproject.toml"].replace("[]", '["gen"]') + project
    index.add(tool, sdist("demo", files=files))
    environment = Environment("env")
    assert install(environment, "gen").code == 0
    outcome = install(environment, "demo")
    assert (outcome.code, environment.error("import demo")) == (0, None), outcome.err
    outcome = lock("demo\ngen", "--build", "--build-constraint", tree(".", {"limits.txt": "gen"}) / "limits.txt")
    assert outcome.code == 0, outcome.err
