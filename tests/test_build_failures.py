"""What a user sees of a build: its progress, the cause of its failure, its log, and what it leaves behind."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from abisolve.environment.building import steps
from abisolve.environment.building.causes import cause_in
from kit.environments import Environment
from kit.interruptions import interruptible
from kit.wheels import buildable, sdist, tree, wheel

NOISE = "".join(f"copying file{number}.py -> build/lib\n" for number in range(40))
TRACEBACK = 'Traceback (most recent call last):\n  File "<string>", line 7, in <module>\n    run()\n'
FAILED_COMMAND = f"{TRACEBACK}subprocess.CalledProcessError: Command '['make']' returned non-zero exit status 2.\n"


def running(command):
    """A backend's prelude, which fails as setuptools does if a command fails."""
    return f"import subprocess; print({NOISE!r}); subprocess.run({command!r}, check=True)"


@pytest.mark.skipif(not shutil.which("cc"), reason="it needs a C compiler")
@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("int one;\nint f(void) { return first; }\nint g(void) { return second; }", r"ext.c:2:\d+: error: .*first"),
        ("#include <libpq-absent.h>", r"ext.c:1:\d+: fatal error: .*\n(?s:.*)hint: .* package that has libpq-absent.h"),
    ],
)
def test_the_first_error_of_a_real_compiler_is_shown_alike_by_lock_and_install(index, lock, install, code, said):
    files = buildable("demo", prelude=running(["cc", "-c", "ext.c"])) | {"ext.c": code}
    index.add(sdist("demo", files=files), sdist("stated", files=files | {"PKG-INFO": wheel("stated").metadata}))
    for outcome in (lock("demo"), install(Environment("env"), "stated")):
        error = outcome.err[outcome.err.index("error: cannot build") :]
        assert re.search(f"; the build backend says:\n  {said}", error), error
        assert ("second" in error, "Traceback" in error, len(error.splitlines()) < 9) == (False, False, True)
        log = Path(re.findall("the full log: (.*)", error)[0])
        assert (log.parent.parent, NOISE in log.read_text()) == (Path("cache").absolute(), True)


@pytest.mark.parametrize(
    ("output", "kind", "first"),
    [
        (f"{TRACEBACK}AttributeError: cython_sources", "other", "AttributeError: cython_sources"),
        (f"{TRACEBACK}ModuleNotFoundError: No module named 'torch'", "module", "ModuleNotFoundError"),
        (f"_configtest.c:1:1: error: probe\n{TRACEBACK}RuntimeError: Broken toolchain", "other", "RuntimeError"),
        (f"_configtest.c:1:1: error: probe\na.c:3:1: error: real\n{FAILED_COMMAND}", "compile", "a.c:3:1"),
        (f"{TRACEBACK}ImportError: caught\na.c:3:1: error: x\nerror: command 'cc' failed", "compile", "a.c:3:1"),
        (
            "building 'a' extension\na.c:1:1: error: x\nbuilding 'b' extension\nb.c:2:1: error: y\n" + FAILED_COMMAND,
            "compile",
            "b.c:2:1",
        ),
        (f"k.cu(12): error: no operator\n{TRACEBACK}RuntimeError: Error compiling objects", "compile", "k.cu(12)"),
        (f"a.cpp(9): error C2039: 'x': is not a member\n{FAILED_COMMAND}", "compile", "a.cpp(9)"),
        (f"a.pyx:4:8: 'b.pxd' not found\n{TRACEBACK}Cython.Compiler.Errors.CompileError: a.pyx", "compile", "a.pyx:4"),
        (f"/usr/bin/ld: cannot find -lpq\ncollect2: error: ld returned 1\n{FAILED_COMMAND}", "tool", "/usr/bin/ld"),
        ("error: command 'gcc' failed: No such file or directory", "tool", "error: command 'gcc'"),
        (f"c++: fatal error: Killed signal terminated program cc1plus\n{FAILED_COMMAND}", "memory", "c++: fatal"),
        (f"CMake Error at CMakeLists.txt:3 (find):\n  No Foo\n-- Incomplete\n{FAILED_COMMAND}", "other", "CMake Error"),
        ("../meson.build:4:0: ERROR: Dependency 'blas' is absent\nA full log is there", "other", "../meson.build:4"),
        ("error[E0425]: cannot find `x`\n --> src/lib.rs:2:5\nerror: could not compile `a`", "compile", "error[E0425]"),
        (f"{TRACEBACK}RuntimeError: \nThe detected CUDA version (13.0) mismatches", "cuda", "RuntimeError"),
        (f"{TRACEBACK}urllib.error.URLError: <urlopen error timed out>", "network", "urllib.error"),
    ],
)
def test_the_cause_is_found_and_classed(output, kind, first):
    cause = cause_in(NOISE + output)
    assert (cause.kind, cause.lines[0][: len(first)]) == (kind, first)


@pytest.mark.skipif(sys.platform == "win32", reason="it sends signals")
def test_a_backend_that_is_killed_is_said_to_be(index, lock):
    index.add(sdist("demo", files=buildable("demo", prelude="import os; os.kill(os.getpid(), 9)")))
    assert "lack of memory" in lock("demo").err


def test_a_log_has_no_credentials_and_is_pruned(index, lock, abisolve, monkeypatch):
    monkeypatch.setenv("HUB_TOKEN", "hf_abcdefgh")
    prelude = "import os; print(os.environ, os.environ['PIP_INDEX_URL'].split(':')); raise SystemExit('no')"
    index.add(sdist("demo", files=buildable("demo", prelude=prelude)))
    outcome = lock("demo", "-v", "-i", index.url.replace("://", "://me:hunter2@"))
    (log,) = Path("cache/build-logs").iterdir()
    assert "HUB_TOKEN" in log.read_text()
    assert not re.search("hunter2|hf_abc", log.read_text() + outcome.err)
    assert (abisolve("cache", "prune").code, log.exists()) == (0, True)
    os.utime(log, (0, 0))
    assert (abisolve("cache", "prune").code, log.exists()) == (0, False)


@pytest.mark.parametrize("option", [None, "-v", "--quiet", "--json"])
def test_progress_reaches_a_pipe(index, lock, monkeypatch, option):
    monkeypatch.setattr(steps, "_PAUSES", (0.1, 0.1))
    files = buildable("demo", prelude="import time; print('[12/87] c++ a.cpp'); time.sleep(0.45)")
    index.add(sdist("demo", files=files))
    outcome = lock("demo", *filter(None, [option]))
    is_shown = option in (None, "-v")
    assert outcome.code == 0
    assert ("building demo-1.0.tar.gz; this runs its code" in outcome.err) == is_shown
    assert bool(re.search(r"tar.gz: \[12/87\], 0:\d\d so far", outcome.err)) == is_shown
    assert ("c++ a.cpp" in outcome.err, list(Path("cache").glob("build-logs/*"))) == (option == "-v", [])


@pytest.mark.skipif(sys.platform == "win32" or not shutil.which("ninja"), reason="it sends signals to ninja's jobs")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_build_of_a_folder_leaves_no_job_and_no_file(index, stop):
    """ninja starts each job in a process group of its own."""
    started = Path("started").absolute()
    job = f"mkdir -p build/lib src/demo.egg-info; echo $$$$ > {started}~; mv {started}~ {started}; exec sleep 60"
    files = buildable("demo", prelude=running(["ninja"])) | {"src/old.egg-info/PKG-INFO": ""}
    folder = tree("demo", files | {"build.ninja": f"builddir = build\nrule r\n  command = {job}\nbuild out: r\n"})
    before = set(folder.rglob("*"))
    tree(".", {"requirements.in": "./demo"})
    with interruptible([sys.executable, "-m", "abisolve", "lock"]) as run:
        while not started.exists() and run.poll() is None:
            time.sleep(0.05)
        run.send_signal(stop)
    assert set(folder.rglob("*")) == before
    state = subprocess.run(["ps", "-o", "stat=", "-p", started.read_text().strip()], capture_output=True, text=True)
    assert state.stdout.strip()[:1] in ("", "Z")
