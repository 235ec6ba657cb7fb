"""A Windows Python under Wine. `ABISOLVE_WINDOWS_PYTHON` names its folder, and `.ci/windows` installs it.

assert wine.python("import demo", site) is None
assert wine.run_python("import broken", site).stubs == [Stub("core.dll", "core_b", "_broken.pyd")]
"""

import fcntl
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import pytest

# No Mono, Gecko, debugger or menu entries. The C runtime is Microsoft's, from beside python.exe.
_OVERRIDES = "mscoree=;mshtml=;winedbg.exe=d;winemenubuilder.exe=d;ucrtbase=n,b"
_LOG_LINE = re.compile(r"^[0-9a-f]{4,}:(?:warn|err|fixme):\w+:.*\n", re.MULTILINE)
_STUB = re.compile(r'No implementation for (\S+?\.(?:dll|pyd|exe|drv))\.(\S+) imported from L"(.*?)"', re.IGNORECASE)
_ABSENT = re.compile(r"Library (\S+) \(which is needed by .*\) not found")


class Stub(NamedTuple):
    """An import that its DLL does not export. Wine binds it to a stub, where Windows refuses the load."""

    library: str  # in lower case
    symbol: str  # a name, or an ordinal in digits
    importer: str  # a file's name


@dataclass
class Outcome:
    """How a Windows program ended. Wine's own log is not part of `err`."""

    code: int
    out: str
    err: str
    stubs: list[Stub]
    absent: list[str]  # the DLLs that were not found, in lower case
    log: str  # standard error, with Wine's log in it

    @property
    def error(self):
        """Why Windows would have failed: the first stub, or else the last line of the error. None if it would not."""
        if self.stubs:
            return "DLL load failed: no implementation for {}.{} imported from {}".format(*self.stubs[0])
        return (self.err.strip().splitlines() or [f"exit code {self.code}"])[-1] if self.code else None


def home():
    """The folder of the Windows Python. The test is skipped if that or Wine is absent."""
    if not shutil.which("wine"):
        pytest.skip("wine is not on the PATH; .ci/windows installs it")
    folder = os.environ.get("ABISOLVE_WINDOWS_PYTHON")
    if not folder:
        pytest.skip("ABISOLVE_WINDOWS_PYTHON does not name the folder of a Windows Python; .ci/windows installs one")
    assert Path(folder, "python.exe").is_file(), f"ABISOLVE_WINDOWS_PYTHON is {folder}, which has no python.exe"
    return Path(folder)


def prefix():
    """Wine's prefix. It lies beside the Python, so that it is set up once for all workers and all runs."""
    return home().with_name(f"{home().name}-wine")


def path(unix):
    """A path of this machine, as Windows programs name it."""
    return str(PureWindowsPath("Z:", Path(unix).absolute()))


def run(program, *arguments, variables=None, cwd=None, stdin=b"", encoding="utf-8", timeout=120):
    """Run a Windows program. Arguments that are `Path`s are put in Windows' form."""
    _start_server()
    command = ["wine", *(path(word) if isinstance(word, Path) else word for word in (program, *arguments))]
    settings = _environment("-all,warn+module,err+module") | (variables or {})
    # All three streams are pipes: under Wine 8, Python cannot start on one that is a Unix file.
    done = subprocess.run(command, input=stdin, capture_output=True, env=settings, cwd=cwd, timeout=timeout)
    out, log = (data.decode(encoding, "replace").replace("\r\n", "\n") for data in (done.stdout, done.stderr))
    absent = [name.lower() for name in _ABSENT.findall(log)]
    return Outcome(done.returncode, out, _LOG_LINE.sub("", log), stubs_in(log), absent, log)


def stubs_in(log):
    """The imports that a part of Wine's log says were bound to stubs."""
    found = (Stub(name.lower(), symbol, re.split(r"[\\/]", by)[-1]) for name, symbol, by in _STUB.findall(log))
    return [stub for stub in found if not _is_part_of_wine(stub.library)]


def run_python(code, *sites, **options):
    """Run code with only the standard library and these folders on the path. The options are those of `run`."""
    script = f"import sys; sys.path[:0] = {[path(site) for site in sites]!r}\n{code}"
    # A command line holds 32,767 characters at most, so the code goes to standard input.
    return run(home() / "python.exe", "-I", "-S", "-X", "utf8", "-", stdin=script.encode(), **options)


def python(code, *sites):
    """Run code as `run_python` does. Return why Windows would have failed, or None, as `real.python` does."""
    return run_python(code, *sites).error


def _is_part_of_wine(library):
    """Whether a DLL is Wine's stand-in for one of Windows. What such a DLL lacks says nothing of Windows."""
    if library.startswith(("api-ms-", "ext-ms-")) or library == "ucrtbase.dll":
        return True
    return (prefix() / "drive_c/windows/system32" / library).exists() and not (home() / library).exists()


def _environment(channels):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "WINE"))}
    inherited.pop("DISPLAY", None)
    for_wine = {"WINEPREFIX": str(prefix()), "WINEDLLOVERRIDES": _OVERRIDES, "WINEDEBUG": channels}
    return inherited | for_wine | {"KMP_AFFINITY": "disabled", "LC_ALL": "C.UTF-8"}


def _start_server():
    """Start Wine's server and services apart from any program, whose pipes they would inherit and hold open."""
    _set_up(prefix())
    if _quietly("wineserver", "-p20") == 0:  # It fails at once if a server is running. An idle one ends in 20 s.
        _quietly("wine", "cmd", "/c", "exit")


@cache
def _set_up(folder):
    folder.mkdir(exist_ok=True)
    with open(folder / "ready", "a+") as mark:
        fcntl.flock(mark, fcntl.LOCK_EX)
        if not os.path.getsize(mark.name):
            _quietly("wineserver", "-p20")
            assert _quietly("wine", "winecfg", "-v", "win10") == 0, f"Wine could not set up {folder}"
            mark.write("Windows 10\n")


def _quietly(*command):
    nothing = subprocess.DEVNULL
    options = {"stdin": nothing, "stdout": nothing, "stderr": nothing, "env": _environment("-all"), "cwd": "/"}
    return subprocess.run(command, timeout=300, **options).returncode
