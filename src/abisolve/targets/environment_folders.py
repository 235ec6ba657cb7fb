"""Find the interpreter in an environment's folder, and describe it from the files if it cannot be run here."""

import os
import re
import shutil
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from abisolve.model.errors import InputError
from abisolve.model.target import Interpreter, Platform
from abisolve.targets.platforms import parse_platform
from abisolve.util.text import parse_json, read_text

_INTERPRETERS = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")
_MAC_FOLDERS = ("/Users/", "/Library/", "/Applications/", "/opt/homebrew/")
_PE_MACHINES = {b"\x64\x86": "win_amd64", b"\x4c\x01": "win32", b"\x64\xaa": "win_arm64"}
_WHEEL_PLATFORM = re.compile(r"(?m)^Tag: \S+-(?!any)(\w+)[\w.]*\s*$")
_PYTHON_NAME = re.compile(r"python|pypy|graalpy", re.IGNORECASE)
_SITE_VERSION = re.compile(r"python(3\.\d+)(t?)")


class FolderPython(NamedTuple):
    """What an environment's files say of its CPython."""

    version: str  # as `--python-version` takes it
    platform: Platform
    sites: tuple[str, ...]
    has_base_packages: bool  # it was made with --system-site-packages


def python_in(environment: Path) -> str | None:
    """The interpreter of an environment's folder."""
    paths = (environment.absolute() / name for name in _INTERPRETERS)
    return next((str(path) for path in paths if os.path.isfile(path)), None)


def locate(name: str) -> str | None:
    """What `--python` names: an environment's interpreter, its folder if that has lost it, or a command."""
    # A folder may have the name of a command, as `env` and `python` often do.
    is_environment = any(os.path.exists(os.path.join(name, mark)) for mark in ("pyvenv.cfg", "conda-meta"))
    return python_in(Path(name)) or (os.path.abspath(name) if is_environment else shutil.which(name))


def is_windows_only(program: str) -> bool:
    """Whether a program is for Windows, and this is not. WSL and Wine could run it, but its paths would not be ours."""
    with suppress(OSError):
        if sys.platform != "win32" and program.lower().endswith(".exe"):
            with open(program, "rb") as stream:
                return stream.read(2) == b"MZ"
    return False


def command_of(python: Interpreter) -> str:
    """The command that starts an interpreter in its environment. For one of another machine, that is `python`."""
    return (python_in(Path(python.prefix)) or python.executable) if python.executable else "python"


def prefix_of(python: str | Path) -> Path:
    """The environment of an interpreter, or a folder itself. Outside a venv, Windows has python.exe at the top."""
    path = Path(os.path.abspath(python))
    if os.path.isdir(path):
        return path
    return path.parent.parent if path.parent.name.lower() in ("bin", "scripts") else path.parent


def installed_python(program: str, project: Path) -> str | None:
    """The installed Python that a command is, or that its virtual environment was made from.

    None if there is none, or if it is among a project's files, which may come from anyone.
    """
    config = _venv_config(prefix_of(program))
    version = ".".join((config.get("version") or config.get("version_info", "")).split(".")[:2])
    names = (f"python{version}", "python3", "python.exe") if config.get("home") else ()
    for path in map(os.path.realpath, (program, *(os.path.join(config["home"], name) for name in names))):
        if _PYTHON_NAME.match(os.path.basename(path)) and os.path.isfile(path) and not _is_within(path, project):
            return path
    return None


def runs_project_files(program: str, project: Path) -> bool:
    """Whether running a command could run a project's code, which may come from anyone.

    It could unless it is an installed Python whose standard library lies outside the project.
    """
    if installed_python(program, project) != os.path.realpath(program):
        return True
    home = _venv_config(prefix_of(program)).get("home")
    return bool(home and _is_within(home, project)) or os.path.exists(f"{program}._pth")


def _is_within(path: str, project: Path) -> bool:
    """Whether a path is among a project's files. If the project is the home folder, none is: Pythons live there."""
    real, folder, home = (Path(os.path.realpath(one)) for one in (path, project, os.path.expanduser("~")))
    return real.is_relative_to(folder) and not home.is_relative_to(folder)


def read_folder(prefix: Path) -> FolderPython | None:
    """The CPython of a virtual environment, a conda prefix or a Windows installation. None if the files do not tell."""
    # In a copy from Windows, the names may be in any case.
    windows_sites = sorted(path for path in prefix.glob("[Ll][Ii][Bb]/*") if path.name.lower() == "site-packages")
    is_windows = any(os.path.isfile(prefix / name) for name in _INTERPRETERS if name.endswith(".exe"))
    # conda links python3.1 to python3.11.
    posix_sites = sorted(site for site in prefix.glob("lib/python3*/site-packages") if not site.parent.is_symlink())
    site = next(iter(windows_sites if is_windows else posix_sites), None)
    if site is None:
        return None
    config, conda = _venv_config(prefix), _conda_python(prefix)
    version = _version(prefix, site, config.get("version") or config.get("version_info") or conda.get("version", ""))
    name = conda.get("subdir", "").replace("win-32", "win32") or (_pe_platform(prefix) if is_windows else None)
    platform = _platform(name, site, config.get("home", ""))
    if version is None or platform is None or config.get("implementation", "CPython") != "CPython":
        return None
    has_base_packages = config.get("include-system-site-packages", "").lower() == "true"
    is_free_threaded = site.parent.name.endswith("t") or conda.get("build", "").endswith("t")
    is_free_threaded |= config.get("executable", "").endswith("t.exe") or any(prefix.glob("Scripts/python3*t.exe"))
    return FolderPython(version + "t" * is_free_threaded, platform, (str(site),), has_base_packages)


def _venv_config(prefix: Path) -> dict[str, str]:
    """The keys of an environment's pyvenv.cfg. Empty if it has none."""
    path = prefix / "pyvenv.cfg"
    pairs = (line.partition("=") for line in (read_text(path).splitlines() if os.path.isfile(path) else ()))
    return {key.strip().lower(): value.strip() for key, _, value in pairs}


def _conda_python(prefix: Path) -> dict[str, str]:
    """The fields of conda's record of the package `python`."""
    for path in prefix.glob("conda-meta/python-3*.json"):
        record = parse_json(read_text(path), path, "a record of conda")
        if isinstance(record, dict):
            return {key: str(record.get(key, "")) for key in ("version", "build", "subdir")}
    return {}


def _version(prefix: Path, site: Path, stated: str) -> str | None:
    """The version that was stated, or else the one in the name of the library's folder or of Python's DLL."""
    if match := re.match(r"3\.\d+(\.\d+)?", stated):
        return match[0]
    if match := _SITE_VERSION.fullmatch(site.parent.name):
        return match[1]
    dlls = (re.fullmatch(r"python3(\d+)\.dll", path.name) for path in prefix.glob("python3*.dll"))
    return next((f"3.{match[1]}" for match in dlls if match), None)


def _pe_platform(prefix: Path) -> str | None:
    """The platform of python.exe, by the machine in its header."""
    with suppress(OSError), open(python_in(prefix) or "", "rb") as stream:
        head = stream.read(4096)
        at = int.from_bytes(head[60:64], "little")
        return _PE_MACHINES.get(head[at + 4 : at + 6]) if head[at : at + 4] == b"PE\0\0" else None
    return None


def _platform(name: str | None, site: Path, home: str) -> Platform | None:
    """An environment's platform: `name`, or else that of most of its wheels, raised to the newest that any needs."""
    tags = list(filter(None, map(_wheel_platform, site.glob("*.dist-info/WHEEL"))))
    votes = Counter(filter(None, (_usual_name(tag) for tag in tags if "universal" not in tag)))
    is_mac = home.startswith(_MAC_FOLDERS) or any("universal" in tag for tag in tags)
    name = name or max(votes, key=votes.__getitem__, default="macos" if is_mac else None)
    try:
        platform = parse_platform(name or "")
    except InputError:
        return None
    for tag in tags:
        with suppress(InputError):
            if platform.name in (newer := parse_platform(tag)).tags:
                platform = newer
    return platform


def _wheel_platform(path: Path) -> str | None:
    """The first platform in a WHEEL file. None for a pure wheel."""
    with suppress(OSError):
        match = _WHEEL_PLATFORM.search(path.read_text("utf-8", "replace"))
        return match[1] if match else None
    return None


def _usual_name(tag: str) -> str | None:
    """The name that `--platform` takes for a wheel tag's system and machine, at the usual version."""
    if tag.startswith("macosx"):
        return "x86_64-apple-darwin" if tag.endswith(("x86_64", "intel")) else "aarch64-apple-darwin"
    if linux := re.fullmatch(r"(many|musl)linux(?:_\d+_\d+|\d+)_(\w+)", tag):
        return f"{linux[2]}-unknown-linux-{'gnu' if linux[1] == 'many' else 'musl'}"
    return tag if tag.startswith("win") else None
