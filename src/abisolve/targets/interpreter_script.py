"""Describe the running interpreter.

Other interpreters run this file as a script, with -I -S so that no installed package's .pth file runs.
It must therefore work on Python 3.6, with the standard library alone.
"""

import json
import os
import platform
import re
import site
import subprocess
import sys
import sysconfig
from importlib.machinery import EXTENSION_SUFFIXES


def describe() -> "dict[str, object]":
    """The interpreter's markers, ABI and paths, as JSON values."""
    version = sys.implementation.version
    level = "" if version.releaselevel == "final" else version.releaselevel[0] + str(version.serial)
    # Windows has no sys.abiflags, and its wheels have the flags all the same.
    windows_flags = "t" if sysconfig.get_config_var("Py_GIL_DISABLED") else "m" if sys.version_info[1] < 8 else ""
    return {
        "markers": {
            "implementation_name": sys.implementation.name,
            "implementation_version": ".".join(map(str, version[:3])) + level,
            "os_name": os.name,
            "platform_machine": platform.machine(),
            "platform_python_implementation": platform.python_implementation(),
            "platform_release": platform.release(),
            "platform_system": platform.system(),
            "platform_version": platform.version(),
            "python_full_version": platform.python_version(),
            "python_version": ".".join(platform.python_version_tuple()[:2]),
            "sys_platform": sys.platform,
        },
        "abiflags": getattr(sys, "abiflags", windows_flags),
        "platform": sysconfig.get_platform(),
        "wide": sys.maxsize > 2**32,
        "libc": _libc(),
        "macos": _macos_version() if sys.platform == "darwin" else "",
        "suffixes": list(EXTENSION_SUFFIXES),
        "executable": os.path.realpath(_base_executable()),
        "prefix": sys.prefix,
    }


def _base_executable() -> str:
    """On Windows a virtual environment has a launcher, where others have a link. Python's DLLs are beside this."""
    beside = os.path.join(sys.base_prefix, "python.exe")
    if sys.platform != "win32" or not os.path.isfile(beside):
        return sys.executable
    named = getattr(sys, "_base_executable", beside)  # such as python3.13t.exe
    return named if os.path.dirname(named) == sys.base_prefix else beside


def _libc() -> "str | None":
    """The C library on Linux, as `glibc 2.36` or `musl 1.2`."""
    if sys.platform != "linux":
        return None
    try:
        return os.confstr("CS_GNU_LIBC_VERSION") or _musl()
    except (OSError, ValueError):
        return _musl()


def _musl() -> "str | None":
    """musl's version. Its loader, which the executable names, prints that when it is run with no arguments."""
    try:
        with open(sys.executable, "rb") as stream:
            loader = re.search(rb"/[ -~]*ld-musl-[ -~]+", stream.read(65536))
        said = subprocess.run([loader.group()], stderr=subprocess.PIPE).stderr if loader else b""
    except OSError:
        return None
    version = re.search(rb"Version (\d+\.\d+)", said)
    return "musl " + version.group(1).decode() if version else None


def _macos_version() -> str:
    """The version of macOS, such as `14.5`."""
    version = platform.mac_ver()[0]
    if not version.startswith("10.16"):
        return version
    # Every macOS from 11 on calls itself 10.16 to a Python that was built with an older SDK.
    command = [sys.executable, "-I", "-S", "-c", "import platform; print(platform.mac_ver()[0])"]
    return subprocess.run(command, stdout=subprocess.PIPE, env={"SYSTEM_VERSION_COMPAT": "0"}).stdout.decode().strip()


def site_folders() -> "list[str]":
    """What the site module would put on the path. It also enters the virtual environment, as site does."""
    folder = os.path.dirname(os.path.abspath(sys.executable))
    shared = True
    for config in (os.path.join(place, "pyvenv.cfg") for place in (folder, os.path.dirname(folder))):
        if os.path.isfile(config):
            with open(config, encoding="utf-8", errors="replace") as stream:
                shared = "include-system-site-packages=true" in stream.read().lower().replace(" ", "")
            sys.prefix = sys.exec_prefix = os.path.dirname(folder)
            break
    folders = site.getsitepackages([sys.prefix])
    if shared:
        at = 0 if sys.prefix == sys.base_prefix else len(folders)
        folders[at:at] = [site.getusersitepackages(), *site.getsitepackages([sys.base_prefix])]
    # Windows lists the prefixes themselves too, where nothing is installed.
    return [path for path in folders if os.path.isdir(path) and path not in (sys.prefix, sys.base_prefix)]


if __name__ == "__main__":
    sites = site_folders()
    print(json.dumps(dict(describe(), sites=sites)))
