"""`lock --build` and `install` compile sources against the files that those will run with."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from abisolve import LockRequest
from abisolve import lock as lock_api
from kit import real
from kit.environments import Environment
from kit.native import _MODULE, SUFFIX, library
from kit.torches import torch
from kit.wheels import PYTHON_TAG, buildable, metadata, package, sdist, tree, wheel

# It compiles ext.c against the headers and the library of a provider, and notes each build in a file.
BACKEND = """
import os, platform, subprocess, zipfile
def build_wheel(folder, config_settings=None, metadata_directory=None):
    script = {{}}
    exec(open("setup.py").read(), script)
    provider = script[{provider!r}]
    home = os.path.dirname(provider.__file__)
    print({name!r}, provider.BUILD, file=open({log!r}, "a"))
    libraries = [os.path.join(home, "lib", name) for name in os.listdir(home + "/lib")]
    options = ["-shared", "-fPIC", "-Werror=implicit-function-declaration", "-I", home + "/include"]
    options += script.get("OPTIONS", [])
    subprocess.run(["cc", *options, "ext.c", *libraries, "-o", "ext.so"], check=True)
    tag = "{python}-{python}-linux_" + platform.machine()
    start = f"import {provider}\\nfrom . import _ext\\nBUILD = {{provider.BUILD!r}}"
    files = {{
        "{name}/__init__.py": script.get("INIT", start),
        "{name}/_ext{suffix}": open("ext.so", "rb").read(),
        "{name}/lib/lib{name}.so": open("ext.so", "rb").read(),
        "{name}/include/{name}/api.h": "",
        "{name}-1.0.dist-info/METADATA": {metadata!r},
        "{name}-1.0.dist-info/WHEEL": f"Wheel-Version: 1.0\\nRoot-Is-Purelib: false\\nTag: {{tag}}\\n",
    }}
    files["{name}-1.0.dist-info/RECORD"] = "".join(f"{{path}},,\\n" for path in files)
    with zipfile.ZipFile(f"{{folder}}/{name}-1.0-{{tag}}.whl", "w") as archive:
        for path, data in files.items():
            archive.writestr(path, data)
    return f"{name}-1.0-{{tag}}.whl"
build_editable = build_wheel
"""


def framework(version, exports="at_add", declares=None, **more):
    header = "".join(f"int {name}(void);\n" for name in (declares or exports).split())
    return torch(version, exports, files={"torch/include/torch/api.h": header}, **more)


def project(name="ops", provider="torch", code="at_add();", script=None, requires=(), real_requires=None, builds=()):
    text = metadata(name, "1.0", requires if real_requires is None else real_requires)
    log = str(Path("builds.log").absolute())
    values = {"name": name, "provider": provider, "log": log, "metadata": text, "python": PYTHON_TAG, "suffix": SUFFIX}
    return {
        "pyproject.toml": (
            f'[build-system]\nrequires = {json.dumps(builds)}\nbuild-backend = "backend"\nbackend-path = ["."]\n'
            f'[project]\nname = "{name}"\nversion = "1.0"\ndependencies = {json.dumps(requires)}\n'
        ),
        "backend.py": BACKEND.format(**values),
        "setup.py": script or f"import {provider}\n",
        "ext.c": f"#include <{provider}/api.h>\nvoid use(void) {{ {code} }}\n" + _MODULE.format(name="_ext"),
    }


def source(name="ops", **more):
    return sdist(name, files=project(name, **more))


def builds():
    """The builds since the last call, each with the version that it was against."""
    log = Path("builds.log")
    lines = log.read_text().splitlines() if log.exists() else []
    log.unlink(missing_ok=True)
    return lines


def test_a_wheel_is_built_once_for_each_torch(index, lock, abisolve, monkeypatch, tmp_path):
    index.add(framework("1.0"), framework("2.0"), source(), wheel("other", "1.0"), wheel("other", "2.0"))
    first = lock("ops\ntorch<2\nother<2", "--build", "--strict")
    assert (first.pins["torch"], builds()) == ("1.0", ["ops 1.0"])
    assert str(tmp_path) not in first.text
    assert lock("ops\ntorch<2\nother>=2", "--build").pins["other"] == "2.0"
    text = Path("requirements.txt").read_text()

    # Another machine has the wheel folder, another cache and other compiler flags.
    monkeypatch.setenv("ABISOLVE_CACHE_DIR", str(tmp_path / "other-cache"))
    monkeypatch.setenv("CFLAGS", "-O1")
    assert abisolve("lock").text == text
    assert (
        abisolve("lock", "--build", "--check").code,
        abisolve("check", "requirements.txt", "--strict").code,
        builds(),
    ) == (0, 0, [])

    Path("edited.txt").write_text(
        text.replace("torch==1.0", "torch==2.0").replace(framework("1.0").sha256, framework("2.0").sha256)
    )
    stale = abisolve("check", "edited.txt", "--strict")
    assert (stale.code, "built against torch 1.0, and the lock has torch 2.0" in stale.out + stale.err) == (1, True)

    assert (lock("ops\ntorch>=2", "--check").code, builds(), len(os.listdir("wheels"))) == (1, [], 1)
    assert (abisolve("lock").code, builds(), len(os.listdir("wheels"))) == (0, ["ops 2.0"], 2)
    monkeypatch.chdir(tree("elsewhere", {"empty": ""}))
    for installer in ("pip", "uv"):
        site = real.install(installer, "../requirements.txt", tmp_path / installer)
        assert real.python("import ops; assert ops.BUILD == '2.0'", site) is None
    monkeypatch.chdir(tmp_path)

    shutil.rmtree("wheels")
    assert (abisolve("check", "requirements.txt").code, abisolve("lock", "--check").code) == (2, 1)
    assert (abisolve("lock").code, abisolve("check", "requirements.txt").code, builds()) == (0, 0, [])
    assert "wheels/" not in abisolve("lock", "--no-build").text


def test_a_build_gets_what_it_imports_and_nothing_else_of_the_lock(index, lock):
    script = (
        "import pkg_resources\ntry:\n    import torch\nexcept ImportError:\n    pass\n"
        "try:\n    import cv2\nexcept ImportError:\n    pass\nelse:\n    raise SystemExit('it sees cv2')\n"
        "__import__('helper')\n"
    )
    old, new = wheel("setuptools", "81", {"pkg_resources.py": ""}), wheel("setuptools", "82")
    index.add(
        old, new, wheel("helper"), wheel("late"), wheel("opencv", files={"cv2/__init__.py": "", "cv2/a.so": library()})
    )
    index.add(framework("1.0", requires=["setuptools"]), wheel("stated"))
    index.add(source(script=script, requires=["opencv", "helper", "stated"], real_requires=["opencv", "late"]))
    outcome = lock("ops\nhelper", "--build")
    assert outcome.pins.keys() == {"ops", "torch", "setuptools", "opencv", "helper", "late"}
    assert (outcome.pins["setuptools"], builds()) == ("82", ["ops 1.0"])
    assert outcome.runs("import ops")


def test_a_provider_that_a_build_asks_for_only_as_it_runs_is_the_locked_one(index, lock):
    def provider(version, symbol):
        files = {
            "core/lib/libcore.so": library("libcore.so", symbol),
            "core/include/core/api.h": f"int {symbol}();\n#define call {symbol}",
        }
        return package(
            "core", version, files=files, before=f"BUILD = {version!r}; ctypes.CDLL(here + '/lib/libcore.so')"
        )

    files = project(provider="core", code="call();", script="core = __import__('core')", requires=["core"])
    files["backend.py"] += "def get_requires_for_build_wheel(config_settings=None): return ['core']"
    index.add(provider("1.0", "old"), provider("2.0", "new"), sdist("ops", files=files))
    assert lock("ops\ncore<2", "--build").runs("import ops; assert ops.BUILD == '1.0'")
    assert builds() == ["ops 2.0", "ops 1.0"]


def test_a_source_holds_back_a_torch_that_it_fails_against(index, lock, abisolve):
    does_not_link = framework("2.0", "at_new", declares="at_add")
    index.add(framework("1.0"), does_not_link, framework("3.0", "at_new"), framework("3.0.1", "at_new"), source())
    outcome = lock("ops\ntorch", "--build")
    assert (outcome.pins["torch"], builds()) == ("1.0", ["ops 3.0.1", "ops 2.0", "ops 1.0"])
    text = outcome.text
    assert "held by ops 1.0: not 3.0.1, where its source does not compile against torch 3.0.1" in text
    assert (len(os.listdir("wheels")), abisolve("lock", "--build").text, builds()) == (1, text, [])


def test_the_second_try_is_with_the_torch_of_the_sources_day(index, lock):
    index.add(framework("1.0", upload_time="2020-01-01T00:00:00Z"))
    index.add(*(framework(f"1.{minor}", "at_new", upload_time="2024-01-01T00:00:00Z") for minor in range(1, 6)))
    index.add(sdist("ops", files=project(), upload_time="2021-01-01T00:00:00Z"))
    assert (lock("ops\ntorch", "--build").pins["torch"], builds()) == ("1.0", ["ops 1.5", "ops 1.0"])


@pytest.mark.parametrize("code", ["at_add() at_add();", "PyThreadState_old();", "\n#include <absent/library.h>\n"])
def test_a_failure_that_no_torch_would_mend_is_not_tried_again(index, refused, code):
    index.add(framework("1.0"), framework("2.0"), source(code=code))
    assert "ext.c" in refused(1, "ops\ntorch", "--build")
    assert (builds(), os.path.exists("wheels")) == (["ops 2.0"], False)


def test_one_built_package_may_need_another_and_any_provider_will_do(index, lock):
    files = {"core/lib/libcore.so": library("libcore.so", "at_add"), "core/include/core/api.h": "int at_add(void);"}
    before = "BUILD = {!r}; ctypes.CDLL(here + '/lib/libcore.so')"
    index.add(*(package("core", version, files=files, before=before.format(version)) for version in ("1.0", "2.0")))
    index.add(source("zbase", provider="core", requires=["core"], builds=["core>=2"]))
    index.add(source("addon", provider="zbase", code="", requires=["zbase"]))
    Path("locks").mkdir()
    outcome = lock("addon\ncore<2", "--build", "-o", "locks/pylock.toml", "--wheel-dir", "my wheels")
    assert (outcome.code, builds()) == (0, ["zbase 1.0", "addon 1.0"]), outcome.err
    assert 'path = "../my wheels/addon-' in Path("locks/pylock.toml").read_text()
    assert (real.install("uv", "locks/pylock.toml", Path("site")) / "addon").is_dir()


def test_a_folder_is_built_in_a_clean_copy_and_again_when_it_changes(index, lock, abisolve):
    index.add(framework("1.0"), wheel("ops", files={"ops/__init__.py": "", "ops/a.so": library()}))  # a namesake
    script = "import os, torch\nassert not os.path.exists('build')\n"
    tree(".", project(script=script) | {"build/stale.o": "", ".gitignore": "*.log\nno-index\nsite-*\n"})
    subprocess.run(["git", "init", "-q"], check=True)
    outcome = lock(".\ntorch", "--build")
    assert (outcome.code, abisolve("lock").code, builds(), os.path.exists("ext.so")) == (0, 0, ["ops 1.0"], False)
    for installer in ("pip", "uv"):
        assert outcome.runs("import ops; ops.BUILD", installer)
    Path("ext.c").write_text(Path("ext.c").read_text() + "int more;")
    assert (abisolve("lock").code, builds()) == (0, ["ops 1.0"])


def test_a_repository_is_built_at_its_commit(index, lock, abisolve, install):
    index.add(framework("1.0"))
    git = ["git", "-C", tree("repo", project()), "-c", "user.name=a", "-c", "user.email=a@example.org"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"]):
        subprocess.run([*git, *words], check=True)
    line = f"ops @ git+{Path('repo').absolute().as_uri()}"
    text = lock(f"{line}\ntorch", "--build").text
    environment = Environment("env", framework("1.0"))
    assert (install(environment, line).code, builds()) == (0, ["ops 1.0"])
    assert "commit_id" in (environment.site / "ops-1.0.dist-info/direct_url.json").read_text()
    subprocess.run([*git, "commit", "-qm", "second", "--allow-empty"], check=True)
    assert (abisolve("lock").text, builds()) == (text, [])


def test_a_version_that_the_build_labels_stays_locked_and_no_publishers_build_takes_its_place(index, lock, abisolve):
    files = buildable("demo", version="1.0+here") | {"PKG-INFO": metadata("demo", "1.0")}
    index.add(
        sdist("demo", files=files),
        sdist("other", files=buildable("other")),
        wheel("other", "1.0+theirs", requires=["absent"]),
    )
    first = lock("demo\nother", "--build").text
    assert ("demo==1.0+here" in first, "other===1.0" in first) == (True, True)
    index.add(sdist("demo", "2.0", files=buildable("demo", version="2.0")))
    outcome = abisolve("lock")
    assert (outcome.text, outcome.runs("import demo, other"), outcome.runs("import other", "pip")) == (
        first,
        True,
        True,
    )


def test_a_path_into_the_build_environment_does_not_make_a_wheel_link(index, refused):
    files = {"core/lib/libcore.so": library("libcore.so", "at_add"), "core/include/core/api.h": "int at_add(void);"}
    script = "import core\nOPTIONS = [f'-Wl,-rpath,{core.here}/lib']\nINIT = 'from . import _ext'\n"
    index.add(
        package("core", files=files, before="BUILD = 1"), source(provider="core", script=script, requires=["core"])
    )
    assert "libcore.so" in refused(1, "ops", "--build")


def test_a_stopped_build_leaves_nothing(index, tmp_path):
    script = f"import time, torch\nopen({str(tmp_path / 'started')!r}, 'w')\ntime.sleep(60)\n"
    index.add(framework("1.0"), source(script=script))
    tree(".", {"requirements.in": "ops\ntorch\n"})
    os.mkdir("tmp")
    command = [sys.executable, "-m", "abisolve", "lock", "--build"]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path / "tmp")}) as child:
        while child.poll() is None and not os.path.exists("started"):
            time.sleep(0.05)
        child.send_signal(signal.SIGTERM)
    assert os.path.exists("started")
    assert (os.listdir("tmp"), {"wheels", "requirements.txt"} & set(os.listdir())) == ([], set())


def test_nothing_is_built_for_another_machine_or_in_a_dry_run(index, lock, refused):
    index.add(wheel("torch", files={"torch/__init__.py": ""}), source())
    assert "cannot build ops 1.0 for CPython" in refused(2, "ops\ntorch", "--build", "--platform", "windows")
    assert "cannot build ops 1.0 for CPython" in refused(2, "ops\ntorch", "--build", "--platforms", "linux,macos")
    assert "no effect without --build" in lock("torch", "--wheel-dir", "wheels").err
    assert "is not a folder" in refused(2, "ops\ntorch", "--build", "--wheel-dir", "requirements.in")
    assert "would read a comment" in refused(2, "ops\ntorch", "--build", "--wheel-dir", "my #1")
    assert "a real run would build ops 1.0" in lock("ops\ntorch", "--build", "--dry-run").err
    assert (builds(), os.path.exists("wheels")) == ([], False)


def test_install_builds_against_the_environment_with_the_cache_of_lock(index, lock, install):
    index.add(framework("1.0"), framework("2.0"), source())
    environment = Environment("env", framework("1.0"))
    assert (install(environment, "ops", "-n").code, builds()) == (0, [])
    assert (install(environment, "ops", "--verify").code, builds()) == (0, ["ops 1.0"])
    assert environment.error("import ops; assert ops.BUILD == '1.0'") is None
    assert (lock("ops\ntorch<2", "--build").code, builds()) == (0, [])

    assert "it is an sdist" in lock("ops\ntorch>=2", "--no-build").text
    empty = Environment("empty")
    assert (install(empty, "-r", "requirements.txt").code, builds()) == (0, ["ops 2.0"])
    assert empty.error("import ops; assert ops.BUILD == '2.0'") is None


def test_install_builds_again_when_it_moves_torch(index, install):
    index.add(framework("1.0", "at_1"), framework("2.0", "at_2"), framework("3.0", "at_2"))
    code = "\n#if __has_include(<torch/first.h>)\nat_1();\n#else\nat_2();\n#endif\n"
    first = torch("1.0", "at_1", files={"torch/include/torch/api.h": "int at_1();", "torch/include/torch/first.h": ""})
    index.add(first, source(code=code))
    environment = Environment("env", first)
    for request, version in (("ops", "1.0"), ("torch==2.0", "2.0"), ("torch==3.0", "3.0")):
        outcome = install(environment, request)
        assert (outcome.code, builds()) == (0, [f"ops {version}"]), outcome.err
        assert environment.error(f"import ops; assert ops.BUILD == {version!r}") is None
    assert (install(environment, "ops").code, builds()) == (0, [])


def test_an_editable_is_built_against_the_environment(index, install):
    index.add(framework("1.0"), framework("2.0"))
    environment = Environment("env", framework("1.0"))
    outcome = install(environment, "-e", tree("ops", project(builds=["torch"])).absolute())
    assert (outcome.code, builds()) == (0, ["ops 1.0"]), outcome.err


def test_install_keeps_the_torch_that_a_source_fails_against(index, install):
    index.add(framework("1.0"), framework("2.0", "at_new"), source())
    outcome = install(Environment("env", framework("2.0", "at_new")), "ops")
    assert (outcome.code, "at_add" in outcome.err, builds()) == (1, True, ["ops 2.0"])


def test_settings_the_api_and_a_lock_on_top_of_an_environment_build_too(index, lock, abisolve, install):
    ops = source()
    index.add(framework("1.0"), framework("2.0"), ops)
    environment = Environment("env", framework("1.0"))
    tree(".", {"pyproject.toml": '[tool.abisolve]\nbuild = true\nwheel-dir = "vendor"\n'})
    outcome = lock("ops\ntorch", "--keep-installed", "--python", environment.python)
    assert ("--find-links vendor/ops-" in outcome.text, builds()) == (True, ["ops 1.0"])
    assert "`build` runs the code" in outcome.err

    (kept,) = Path("vendor").glob("*/*.whl")
    whole, mine = kept.read_bytes(), wheel("mine").save(kept.parent)
    kept.write_bytes(whole[:-9])
    assert (abisolve("lock", "--check").code, abisolve("lock").code, kept.read_bytes(), mine.exists()) == (
        1,
        0,
        whole,
        True,
    )

    result = lock_api(LockRequest(requirements=["ops", "torch<2"], build=True, wheel_dir="other"))
    assert ("--find-links other/ops-" in result.text, builds()) == (True, [])

    # The wheel in the cache is no way around the hash of its source.
    tree(".", {"hashed.txt": f"ops @ {ops.save(Path('files')).absolute().as_uri()} --hash=sha256:{'0' * 64}\n"})
    assert "hash mismatch" in install(environment, "-r", "hashed.txt").err
