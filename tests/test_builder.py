"""One builder serves `lock`, `install` and trials: what it is given, what it records and what it leaves behind."""

import base64
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from kit.environments import Environment
from kit.interruptions import interruptible
from kit.wheels import buildable, sdist, tree, wheel

COMMANDS = pytest.mark.parametrize("command", [["lock"], ["lock", "--verify"], ["install"]], ids=" ".join)


def needing_a_tool(prelude="import tool"):
    files = buildable("demo", prelude=prelude)
    return files | {"pyproject.toml": files["pyproject.toml"].replace("requires = []", 'requires = ["tool"]')}


def repository(files):
    """The URL and the commit of a new repository."""
    folder = tree("repo", files).absolute()
    git = ["git", "-C", folder, "-c", "user.name=a", "-c", "user.email=a@example.org"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"]):
        subprocess.run([*git, *words], check=True)
    return folder.as_uri(), subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()


def origin(environment):
    return json.loads((environment.site / "demo-1.0.dist-info/direct_url.json").read_text())


@COMMANDS
def test_build_requirements_come_from_the_requests_index(index, servers, abisolve, command):
    private = servers()
    private.add(wheel("tool", files={"tool.py": ""}), sdist("demo", files=needing_a_tool()))
    index.add(wheel("tool", "2.0", {"tool.py": "raise SystemExit('from the wrong index')"}))
    outcome = abisolve(*command, *named(command), "--python", Environment("env").python, "-i", private.url)
    assert outcome.code == 0, outcome.err


def named(command):
    """The arguments that ask a command for `demo`."""
    return ["demo"] if command == ["install"] else [tree(".", {"demo.in": "demo"}) / "demo.in"]


@COMMANDS
def test_a_build_does_not_see_the_environment(index, abisolve, command):
    index.add(sdist("demo", files=buildable("demo", prelude="import tool")))
    environment = Environment("env", wheel("tool", files={"tool.py": ""}))
    outcome = abisolve(*command, *named(command), "--python", environment.python)
    assert (outcome.code, "imports tool without declaring it" in outcome.err) == (2, True)


def test_a_key_that_pip_ignores_does_not_stop_a_build(index, lock):
    files = buildable("demo", ["tool"])
    index.add(wheel("tool"), wheel("maker", files={"backend.py": files["backend.py"]}))
    system = '[build-system]\nrequires = ["maker"]\nbuild-backend = "backend"\nrequires-python = ">=3"\n'
    index.add(sdist("demo", files={"pyproject.toml": system}))
    assert lock("demo").pins == {"demo": "1.0", "tool": "1.0"}


def test_such_a_key_may_stand_beside_a_backend_path(index, lock):
    backend = buildable("demo", ["tool"])["backend.py"]
    system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["tools"]\nodd = 1\n'
    index.add(wheel("tool"), sdist("demo", files={"pyproject.toml": system, "tools/backend.py": backend}))
    assert lock("demo").pins == {"demo": "1.0", "tool": "1.0"}


def test_pips_config_settings_reach_a_build_for_metadata(index, lock, monkeypatch):
    files = buildable("demo")
    files["backend.py"] += "def get_requires_for_build_wheel(settings): raise SystemExit(f'got {settings}')"
    index.add(sdist("demo", files=files))
    monkeypatch.setenv("PIP_CONFIG_SETTINGS", "mode=lean")
    assert "got {'mode': 'lean'}" in lock("demo").err


def test_a_backend_runs_with_the_prefix_of_the_environment(index, install):
    """A setup.py may write `sys.prefix` into an RPATH."""
    seen = Path("seen").absolute()
    index.add(sdist("demo", files=buildable("demo", prelude=f"import sys; open({str(seen)!r}, 'w').write(sys.prefix)")))
    environment = Environment("env")
    assert install(environment, "demo").code == 0
    assert Path(seen.read_text()).samefile("env")


def test_a_build_py_beside_the_request_is_not_run(index):
    index.add(sdist("demo", files=buildable("demo")))
    tree(".", {"build.py": "raise SystemExit('it ran')", "requirements.in": "demo"})
    done = subprocess.run([sys.executable, "-m", "abisolve", "lock"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(("pip_version", "tool"), [("23.2.1", "1.0"), ("26.2", "2.0")])
def test_pips_constraints_hold_for_a_build_if_the_environments_pip_applies_them(
    index, lock, monkeypatch, pip_version, tool
):
    index.add(
        *(wheel("tool", version, {"tool.py": f"raise SystemExit('tool {version}')"}) for version in ("1.0", "2.0"))
    )
    index.add(sdist("demo", files=needing_a_tool()))
    environment = Environment("env")
    (environment.site / f"pip-{pip_version}.dist-info").mkdir()
    monkeypatch.setenv("PIP_CONSTRAINT", str(tree(".", {"limits.txt": "tool<2"}).absolute() / "limits.txt"))
    assert f"tool {tool}" in lock("demo", "--python", environment.python).err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("build-system = 1", "needs a list `requires`"),
        ("[build-system]\nrequires = 'x'", "needs a list `requires`"),
        ("[build-system]\nrequires = []\nbuild-backend = 'x'\nbackend-path = ['..']", "`backend-path`"),
        ("[build-system]\nrequires = []\nbuild-backend = 'absent'", "absent"),
    ],
)
def test_a_wrong_build_system_is_named(index, lock, text, cause):
    index.add(sdist("demo", files={"pyproject.toml": text}))
    outcome = lock("demo")
    assert (outcome.code, cause in outcome.err) == (2, True), outcome.err


def test_a_failed_checkout_shows_only_what_git_says(index, servers, lock):
    outcome = lock(f"demo @ git+{servers().root}/absent.git")
    assert (outcome.code, "fatal: " in outcome.err, "[bold" in outcome.err) == (2, True, False), outcome.err


def test_a_backends_warnings_are_not_shown(index, lock):
    files = buildable("demo")
    files["backend.py"] += "def get_requires_for_build_wheel(_): return __import__('warnings').warn('dated') or []"
    index.add(sdist("demo", files=files))
    outcome = lock("demo")
    assert (outcome.code, "dated" in outcome.err) == (0, False)


def test_a_failed_build_shows_no_password(index, abisolve):
    files = buildable("demo", prelude="import os; raise SystemExit(os.environ['PIP_INDEX_URL'])")
    index.add(sdist("demo", files=files))
    outcome = abisolve("lock", *named(["lock"]), "-i", index.url.replace("://", "://me:hunter2@"))
    assert (outcome.code, "cannot build demo" in outcome.err, "hunter2" in outcome.err) == (2, True, False)


def test_config_settings_reach_the_backend(index, install):
    files = buildable("demo")
    files["backend.py"] += (
        "plain = build_wheel\ndef build_wheel(folder, config_settings=None, metadata_directory=None):\n"
        f"    open({str(Path('seen').absolute())!r}, 'w').write(repr(config_settings))\n    return plain(folder)\n"
    )
    index.add(sdist("demo", files=files | {"PKG-INFO": wheel("demo").metadata}))
    tree(".", {"r.txt": "demo --config-settings=a=1 --config-settings=a=2 --config-settings=b=x=y\n"})
    assert install(Environment("env"), "-r", "r.txt").code == 0
    assert Path("seen").read_text() == repr({"a": ["1", "2"], "b": "x=y"})


@pytest.mark.parametrize("editable", [False, True])
def test_an_installed_folder_records_its_origin(index, install, editable):
    folder, environment = tree("demo", buildable("demo")).absolute(), Environment("env")
    assert install(environment, *["-e"] * editable, folder).code == 0
    assert origin(environment) == {"url": folder.as_uri(), "dir_info": {"editable": True} if editable else {}}


def test_an_installed_repository_records_its_commit(index, install):
    url, commit = repository({f"part/{path}": text for path, text in buildable("demo").items()})
    environment = Environment("env")
    assert install(environment, f"demo @ git+{url}#subdirectory=part").code == 0
    expected = {"vcs": "git", "commit_id": commit, "requested_revision": commit}
    assert origin(environment) == {"url": url, "vcs_info": expected, "subdirectory": "part"}


def test_an_editable_repository_stays_where_pip_keeps_it(index, install):
    url, environment = repository(buildable("demo"))[0], Environment("env")
    outcome = install(environment, "-e", f"git+{url}#egg=demo")
    assert outcome.code == 0, outcome.err
    checkout = environment.folder.absolute() / "src/demo"
    assert origin(environment) == {"url": checkout.as_uri(), "dir_info": {"editable": True}}
    assert (checkout / "backend.py").is_file()


@pytest.mark.skipif(sys.platform == "win32", reason="it puts a shell script in git's place")
def test_a_repositorys_password_goes_to_its_server_alone(index, servers, lock, monkeypatch):
    commit, server = repository(buildable("demo"))[1], servers()
    subprocess.run(["git", "-C", "repo", "update-server-info"], check=True)
    files = (path for path in Path("repo/.git").rglob("*") if path.is_file())
    server.pages = {f"/demo.git/{path.relative_to('repo/.git')}": path.read_bytes() for path in files}
    server.pages["/demo.git/info/refs?service=git-upload-pack"] = server.pages["/demo.git/info/refs"]
    login = "Basic " + base64.b64encode(b"me:hunter'2").decode()

    def ask_for_login(handler):
        is_refused = handler.headers["Authorization"] != login
        if is_refused:
            handler.reply(401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        return is_refused

    server.intercept = ask_for_login
    calls = Path("calls").absolute()
    (tree("bin", {"git": f'#!/bin/sh\necho "$@" >> {calls}\nexec {shutil.which("git")} "$@"\n'}) / "git").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").absolute()), prepend=os.pathsep)
    outcome = lock(f"demo @ git+{server.root.replace('://', '://me:hunter%272@')}/demo.git")
    assert (outcome.code, commit in outcome.text) == (0, True), outcome.err
    assert "clone" in calls.read_text()
    assert "hunter" not in calls.read_text() + outcome.err + outcome.text


@pytest.mark.skipif(sys.platform == "win32", reason="it sends signals")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_build_leaves_nothing(index, stop):
    started, temporary = Path("started").absolute(), Path("temporary").absolute()
    temporary.mkdir()
    prelude = (
        f"import os, time; open('pid', 'w').write(str(os.getpid())); os.rename('pid', {str(started)!r}); time.sleep(60)"
    )
    index.add(sdist("demo", files=buildable("demo", prelude=prelude)))
    command = [sys.executable, "-m", "abisolve", "lock", *named(["lock"])]
    with interruptible(command, env=os.environ | {"TMPDIR": str(temporary)}) as run:
        while not started.exists() and run.poll() is None:
            time.sleep(0.05)
        run.send_signal(stop)
    assert list(temporary.iterdir()) == []
    with pytest.raises(ProcessLookupError):
        os.kill(int(started.read_text()), 0)
