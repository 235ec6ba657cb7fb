"""An install that replaces a library and its extension, and the means to stop it at any point."""

import hashlib
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from kit.native import library, module
from kit.wheels import package, wheel

# uv notes the time of a wheel's download in each dist-info, and that note's hash in RECORD.
_UV_TIMESTAMP = re.compile(rb'"timestamp":\{.*?\}|uv_cache\.json,.*')
# Runs abisolve, and sends it a signal just before its nth change to a file in the environment.
_STOPPED_AT = """
import os, signal, sys
from abisolve.cli import main
number, left, folder = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background starts with these ignored
signal.signal(signal.SIGHUP, signal.SIG_DFL)
def count(event, arguments):
    global left
    if event in ("os.rename", "os.remove", "os.rmdir", "os.mkdir") and str(arguments[0]).startswith(folder):
        left -= 1
        if left == 0:
            os.kill(os.getpid(), number)
sys.addaudithook(count)
sys.exit(main(sys.argv[4:]))
"""


def releases(version, modules=2, padding=0):
    """A provider, and an extension that links against this release of it alone. Each release has its own paths too."""
    symbol = f"core_{version[0]}"
    files = {f"core/part{number}.py": f"version = {version!r}\n" for number in range(modules)}
    files |= {f"core/only{version[0]}/__init__.py": "", "core/lib/libcore.so": library("libcore.so", symbol)}
    files |= {"core/form" if version == "1.0" else "core/form/inner.txt": version, "core/pad.bin": bytes(padding)}
    files[f"core-{version}.dist-info/entry_points.txt"] = f"[console_scripts]\ncore{version[0]} = core.part0:main\n"
    provider = package("core", version, module(needs=["libcore.so"], rpath="$ORIGIN/lib"), files)
    user = package("addon", version, module(uses=symbol, needs=["libcore.so"]), requires=["core"], before="import core")
    return [provider, user, *([wheel("extra")] if version != "1.0" else [])]


def stopped_at(number, step, environment):
    """The start of a command line for abisolve, which gets this signal at that step."""
    return [sys.executable, "-c", _STOPPED_AT, str(int(number)), str(step), str(environment.folder)]


def contents(folder):
    """Each file and folder below one, with its mode and its bytes. What compiling leaves is not among them."""
    found = {}
    for place, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != "__pycache__"]
        for path in (Path(place, name) for name in folders + names):
            is_plain = path.is_file() and not path.is_symlink()
            data = _UV_TIMESTAMP.sub(b"", path.read_bytes()) if is_plain else None
            digest = data and hashlib.sha256(data).hexdigest()
            found[str(path.relative_to(folder))] = path.lstat().st_mode, digest
    return found


def interruptible(command, **options):
    """A child that Ctrl-C reaches, even if the tests run as a job in the background."""
    return subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **options)
